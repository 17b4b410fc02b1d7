"""Signing in and out, for everyone: admins, auditors, reviewers and the operator."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import forms, views
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.cache import never_cache

from sessions_app.pages.access import access_of
from sessions_app.pages.forms import Themed
from sessions_app.pages.rendering import render_page


class Framed:
    """For Django's own account views, in the admin's look."""

    title = ""

    def get_context_data(self: Any, **context: Any) -> dict[str, Any]:
        frame = admin.site.each_context(self.request)
        return frame | super().get_context_data(**context) | {"title": self.title}  # type: ignore[misc]


class SignInForm(Themed, forms.AuthenticationForm):
    pass


class SignIn(Framed, views.LoginView):
    title = "Sign in"
    form_class = SignInForm
    template_name = "admin/login.html"


@never_cache
@login_required
def switch(request: HttpRequest) -> HttpResponse:
    """Choose a tenant. Reading the request's access is what switches to the one that it names."""
    tenants, then = access_of(request).tenants, request.GET.get("next", "")
    if request.method == "POST":
        return redirect(then if then.startswith("/admin/") else "admin:index")
    return render_page(request, "admin/relay/switch.html", "Choose a tenant", tenants=tenants)


urlpatterns = [
    path("switch/", switch, name="switch"),
    path("login/", SignIn.as_view(), name="login"),
    path("logout/", views.LogoutView.as_view(next_page="admin:login"), name="logout"),
]
