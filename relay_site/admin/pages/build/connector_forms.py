"""A connector's form, made from the fields of its type, and the form of one of its tools."""

import functools
from typing import Any, ClassVar, get_args

import pydantic
from django import forms
from django.core.exceptions import ValidationError
from django.utils.text import camel_case_to_spaces, capfirst
from pydantic.fields import FieldInfo

from relay_site.admin.base.forms import JsonTextField, LinesField, Themed
from relay_site.admin.base.secrets import HeadersField, PlainHeadersField, SecretQueryField
from relay_site.admin.pages.build.forms import POLICY_FIELDSET, PolicyForm
from sessions_app.lib.jsontext import Json
from skills_app.configuration.secrets import with_stored_secrets
from skills_app.models import DiscoveredTool, Tool
from skills_app.models.connectors import OAUTH_TYPES
from skills_app.tools.connectors.auth import TOKEN_TYPES, SignsIn
from skills_app.tools.connectors.base import ConnectorType, object_at
from skills_app.tools.oauth.settings import OAuthSettings

OAUTH_FIELDS = tuple(f"auth_{name}" for name in OAuthSettings.model_fields)
AUTH_FIELDS = (
    *("auth_type", "auth_headerName", "auth_token", *OAUTH_FIELDS),
    *("auth_extraHeaders", "auth_plainHeaders", "auth_secretQuery"),
)
KEPT = "Stored, and never shown again. Leave it empty to keep it."

_PREFIX = "config_"
_DISCOVERED = "Leave it empty, and Relay asks the server."
_TYPED_SECRETS = ("token", "clientSecret")
_AUTH_TYPES = [
    ("none", "None"),
    ("bearer", "Bearer token"),
    ("header", "A key in a header"),
    ("basic", "User and password (enter user:password as the token)"),
    ("oauth", "OAuth: an admin presses Connect and gives consent"),
    ("client_credentials", "OAuth: client credentials"),
]


def _secret_input() -> forms.Widget:
    """What was typed comes back with a refused form. A stored secret is never put in one."""
    return forms.PasswordInput(attrs={"autocomplete": "new-password"}, render_value=True)


class EndpointsField(LinesField):
    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            value = [f"{e['method']} {e['path']} {e.get('summary', '')}".strip() for e in value]
        return super().prepare_value(value)

    def clean(self, value: Any) -> list[Any]:
        lines = [[*line.split(maxsplit=2), "", ""] for line in super().clean(value)]
        if any(each[0].upper() not in Tool.METHODS or each[1][:1] != "/" for each in lines):
            raise ValidationError("Start each line with a method and a path, as in GET /orders.")
        return [{"method": each[0].upper(), "path": each[1], "summary": each[2]} for each in lines]


class ConnectorForm(PolicyForm):
    kind: ClassVar[type[ConnectorType]]
    shown_at = {
        "name": "slug",
        "config.auth.token": "auth_token",
        "config.auth.clientSecret": "auth_clientSecret",
        "config.auth.extraHeaders": "auth_extraHeaders",
        "config.auth.secretQuery": "auth_secretQuery",
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.instance.type, self.stored = self.kind.type, self.instance.config
        self.fields["slug"].disabled = bool(self.instance.pk)
        self.fields["slug"].help_text = "Short, as in crm. Its tools are named after it."
        for name, field in self._config_fields().items():
            if (name,) not in self.kind.secret_paths:
                self.initial[_PREFIX + name] = self.stored.get(name, field.initial)
            elif self.stored.get(name):
                field.required, field.help_text = False, KEPT

    def stored_secrets(self) -> dict[str, Any]:
        return {
            "_".join((*(parents or ["config"]), name)): object_at(self.stored, parents).get(name)
            for *parents, name in self.kind.secret_paths
        }

    def clean(self) -> None:
        config = self.kind.without_secrets(self.stored)
        for name in self._config_fields():
            config.pop(name, None)
            if (value := self.cleaned_data.get(_PREFIX + name)) not in (None, "", []):
                config[name] = value
        values = {"config": config | self.extra_config()}
        try:
            config = with_stored_secrets(self.instance, values)["config"]
        except ValidationError as error:
            return self._update_errors(error)
        if isinstance(self, SignInForm):
            config["auth"] = {name: value for name, value in config["auth"].items() if value}
        self.instance.config = config
        try:
            self.kind.model_validate(config)
        except pydantic.ValidationError as error:
            for each in error.errors():
                self._show_error(each["loc"], each["msg"].removeprefix("Value error, "))

    def extra_config(self) -> Json:
        """The parts of the config that a subclass has its own fields for."""
        return {}

    def _show_error(self, path: tuple[Any, ...], message: str) -> None:
        uses_token = self.cleaned_data.get("auth_type") not in OAUTH_TYPES
        whole = "token" if uses_token else "type"  # It shows the errors of `auth` as a whole.
        own = "_".join(map(str, path))
        places = [f"{_PREFIX}{path[0]}", own, f"{path[0]}_{whole}"] if path else []
        place = next((each for each in places if each in self.fields), None)
        if place not in self.errors:
            self.add_error(place, message)

    def _config_fields(self) -> dict[str, forms.Field]:
        fields = self.fields.items()
        return {k.removeprefix(_PREFIX): v for k, v in fields if k.startswith(_PREFIX)}


class SignInForm(ConnectorForm):
    auth_type = forms.ChoiceField(label="Sign in with", choices=_AUTH_TYPES)
    auth_headerName = forms.CharField(label="Header", initial="X-API-Key")
    auth_token = forms.CharField(label="Token", required=False, widget=_secret_input())
    auth_clientId = forms.CharField(
        label="Client ID",
        required=False,
        help_text="For Connect, leave it empty if the server lets clients register themselves.",
    )
    auth_clientSecret = forms.CharField(
        label="Client secret", required=False, widget=_secret_input()
    )
    auth_scope = forms.CharField(
        label="Scope",
        required=False,
        help_text="Separated by spaces. By default, what the server asks for.",
    )
    auth_audience = forms.CharField(
        label="Audience", required=False, help_text="Only for servers that need one, such as Auth0."
    )
    auth_authorizationUrl = forms.CharField(
        label="Authorization URL", required=False, help_text=_DISCOVERED
    )
    auth_tokenUrl = forms.CharField(label="Token URL", required=False, help_text=_DISCOVERED)
    auth_extraHeaders = HeadersField()
    auth_plainHeaders = PlainHeadersField()
    auth_secretQuery = SecretQueryField()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.auth = self.stored.get("auth", {})
        for name in self.auth.keys() - {*_TYPED_SECRETS}:
            self.initial[f"auth_{name}"] = self.auth[name]
        for name in filter(self.auth.get, _TYPED_SECRETS):
            self.fields[f"auth_{name}"].help_text = KEPT

    def extra_config(self) -> Json:
        auth = {name.removeprefix("auth_"): self.cleaned_data.get(name) for name in AUTH_FIELDS}
        for name in _TYPED_SECRETS:
            if not auth[name]:
                del auth[name]  # The stored one is kept.
        if auth["type"] not in TOKEN_TYPES:
            auth["token"] = ""
        if auth["type"] not in OAUTH_TYPES:
            auth |= dict.fromkeys(OAuthSettings.model_fields, "")
        elif not auth["clientId"] and "clientSecret" not in auth:
            auth["clientSecret"] = ""  # The stored secret goes with its client ID.
        return {"auth": auth}


@functools.cache
def form_of(kind: type[ConnectorType]) -> type[ConnectorForm]:
    fields = {
        _PREFIX + name: _field(name, info, is_secret=(name,) in kind.secret_paths)
        for name, info in kind.model_fields.items()
        if name not in ("auth", "operations")  # These two are edited elsewhere.
    }
    base = SignInForm if issubclass(kind, SignsIn) else ConnectorForm
    return type(f"{kind.__name__}Form", (base,), {"kind": kind, **fields})


def fieldsets_of(kind: type[ConnectorType]) -> list[Any]:
    own = [name for name in form_of(kind).declared_fields if name.startswith(_PREFIX)]
    sign_in = [("Sign-in", {"fields": AUTH_FIELDS})] if issubclass(kind, SignsIn) else []
    return [(kind.title, {"fields": ("slug", "name", *own)}), *sign_in, POLICY_FIELDSET]


def _field(name: str, info: FieldInfo, *, is_secret: bool) -> forms.Field:
    options: Json = {
        "label": info.title or capfirst(camel_case_to_spaces(name)),
        "help_text": info.description or "",
        "required": info.is_required(),
        "initial": None if info.is_required() else info.default,
    }
    if is_secret:
        return forms.CharField(widget=_secret_input(), **options)
    if info.json_schema_extra == {"multiline": True}:
        return forms.CharField(widget=forms.Textarea(attrs={"rows": 4}), **options)
    if name == "endpoints":
        return EndpointsField(**options)
    match _json_type(info.annotation):
        case {"type": "string"}:
            return forms.CharField(**options)
        case {"type": "integer"}:
            return forms.IntegerField(**options)
        case {"type": "boolean"}:
            options["required"] = False
            return forms.BooleanField(**options)
        case {"type": "array", "items": {"type": "string"}}:
            return LinesField(**options)
    return JsonTextField(**options)


def _json_type(annotation: Any) -> Json:
    schema = pydantic.TypeAdapter(annotation).json_schema()
    return schema["anyOf"][0] if type(None) in get_args(annotation) else schema


class SpecForm(Themed, forms.Form):
    spec = forms.FileField(widget=forms.FileInput(attrs={"aria-label": "Spec file"}))


class DiscoveredToolForm(PolicyForm):
    """Saving it also records that the admin has reviewed the tool's current definition."""

    seen = forms.CharField(label="The tool's definition, on its server", widget=forms.HiddenInput)

    class Meta:
        model = DiscoveredTool
        fields = ("own_settings", *POLICY_FIELDSET[1]["fields"])
        labels = {"own_settings": "Use the settings below"}

    def __init__(self, data: Any, instance: DiscoveredTool) -> None:
        self.tenant = instance.tenant
        vars(instance).update(instance.settings_in_effect())
        super().__init__(data, instance=instance, initial={"seen": instance.digest})

    def clean(self) -> None:
        if self.cleaned_data.get("seen") != self.instance.digest:
            raise ValidationError("The server has changed this tool meanwhile. Open it again.")
        if set(self.changed_data) - {"own_settings"} and "own_settings" not in self.changed_data:
            self.cleaned_data["own_settings"] = True  # Otherwise the change would have no effect.
        self.instance.needs_review = False
