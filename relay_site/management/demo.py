"""Sets up `serve --demo`, and builds the welcome text with the credentials to try it with."""

import os
import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction

from relay_site.chat import demo as demo_page
from relay_site.server.data_dir import kept_secret
from sessions_app.models import ApiKey, App, Scope, Tenant
from sessions_app.models.keys import digest_of, new_token
from sessions_app.tenants import DEFAULT_APP, OPERATOR, add_admin, add_key, revoke_key
from skills_app.demo.seed import demo_tenant

USERNAME = "admin"
NO_MODEL = "demo (rule-based; set ANTHROPIC_API_KEY for Claude)"

WELCOME = """
  Model      {model}
  Sign in    {username} / {password}
  API key    {chat_key}
  Admin key  {admin_key}
  End users  ada and bob. A message with no "user_id" uses ada's accounts.

Try it in a browser:

  {url}/demo/{page}

Or from a terminal:

  export DEV_API_KEY={chat_key}
  curl -N {url}/v1/sessions/demo/messages -H "Authorization: Bearer {chat_key}" \
-H "Content-Type: application/json" -d '{{"prompt": "What is my balance?", "stream": true}}'
"""


@transaction.atomic
def prepare_demo(url: str) -> str:
    tenant = demo_tenant()
    app, _ = App.objects.get_or_create(tenant=tenant, name=DEFAULT_APP)
    page = kept_secret(settings.RELAY_DATA_DIR / "demo-page", lambda: secrets.token_hex(12))
    os.environ[demo_page.SECRET] = page
    return WELCOME.format(
        url=url,
        page=page,
        model="Claude" if settings.ANTHROPIC_API_KEY else NO_MODEL,
        username=USERNAME,
        password=_password(tenant),
        chat_key=_key(app, demo_page.KEY_NAME, ["chat"], os.environ.get("DEV_API_KEY", "").strip()),
        admin_key=_key(app, "demo-admin", Scope.values),
    )


def _password(tenant: Tenant) -> str:
    password = kept_secret(
        settings.RELAY_DATA_DIR / "demo-password", lambda: secrets.token_urlsafe(12)
    )
    if user := User.objects.filter(username=USERNAME).first():
        return password if user.check_password(password) else "(the password that you chose)"
    user = add_admin(tenant, USERNAME, password)
    user.is_superuser = True
    user.save()
    return password


def _key(app: App, name: str, scopes: list[str], given: str = "") -> str:
    """Make the given token, or else the saved one, the only working key with this name."""
    path = settings.RELAY_DATA_DIR / f"{name}-key"
    token = given or kept_secret(path, lambda: new_token("rlk", app.name))
    key = ApiKey.objects.filter(digest=digest_of(token)).first()
    if key and (key.revoked_at or key.app != app):
        if given:
            raise CommandError(
                "DEV_API_KEY was revoked, or is another app's key. Choose a new one."
            )
        path.unlink()
        return _key(app, name, scopes)
    if key is None:
        for earlier in app.keys.filter(name=name, revoked_at=None):
            revoke_key(earlier, actor=OPERATOR)
        add_key(app, name, scopes, token)
    return token
