"""The routes below /admin/."""

from django.contrib import admin

from relay_site.pages import accounts

admin.autodiscover()

urlpatterns = [*accounts.urlpatterns, *admin.site.get_urls()]
