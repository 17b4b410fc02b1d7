"""Every HTTP route."""

from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from relay_site.api.health import health

urlpatterns = [
    path("v1/", include("relay_site.api.urls")),
    path("health", health),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(url="/admin/")),
]
