"""Every HTTP route."""

from django.urls import include, path
from django.views.generic import RedirectView

from relay_site.api.openapi.views import docs, openapi
from relay_site.chat import demo
from relay_site.chat.script import script
from relay_site.operations.metrics import metrics

handler500 = "relay_site.http.errors.server_error"

urlpatterns = [
    path("v1/", include("relay_site.api.urls")),
    path("openapi.json", openapi),
    path("docs", docs),
    path("metrics", metrics),
    path("relay-chat.js", script),
    path("demo/", demo.page),
    path("demo/<secret>", demo.page),
    path("demo/<secret>/token", demo.token),
    # Named, not included, so that a process which serves only the API never loads the admin.
    path("admin/", ("relay_site.admin.accounts.urls", None, None)),  # type: ignore[arg-type]
    path("admin/", ("relay_site.admin.urls", "admin", "admin")),
    path("review/", ("relay_site.review.urls", "review", "review")),
    path("", RedirectView.as_view(url="/admin/")),
]
