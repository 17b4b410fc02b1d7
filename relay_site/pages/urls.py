"""The routes below /admin/."""

from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import path

from relay_site.pages import accounts, home, joining, switching

admin.autodiscover()

urlpatterns = [
    path("login/", accounts.SignIn.as_view(), name="login"),
    path("logout/", LogoutView.as_view(next_page="admin:login"), name="logout"),
    path("password_change/", accounts.ChangePassword.as_view(), name="password_change"),
    path("email/", accounts.ChangeEmail.as_view(), name="email_change"),
    path("password_reset/", accounts.AskForReset.as_view(), name="password_reset"),
    path("password_reset/<uidb64>/<token>/", accounts.SetPassword.as_view(), name="set_password"),
    path("switch/", switching.switch, name="switch"),
    path("join/<token>/", joining.join, name="join"),
    path("", admin.site.admin_view(home.home), name="index"),
    *admin.site.get_urls(),
]
