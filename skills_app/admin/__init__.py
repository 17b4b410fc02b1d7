"""This app's pages in the admin. A new page is one new file here."""

from sessions_app.plugins import import_modules_of

import_modules_of(__name__)
