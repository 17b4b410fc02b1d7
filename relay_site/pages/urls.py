"""The routes below /admin/."""

from django.contrib import admin
from django.urls import path

from relay_site.pages import accounts, home, joining

admin.autodiscover()

urlpatterns = [
    *accounts.urlpatterns,
    path("join/<token>/", joining.join, name="join"),
    path("", admin.site.admin_view(home.home), name="index"),
    *admin.site.get_urls(),
]
