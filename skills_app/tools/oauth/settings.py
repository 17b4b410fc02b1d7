"""The fields of a connector's `auth` that OAuth uses."""

from typing import Annotated

import pydantic

from skills_app.models import Connector
from skills_app.network.validators import validate_no_environment, validate_url
from skills_app.tools.connectors.base import Strict, checked_by, type_of

_Text = Annotated[str, pydantic.Field(max_length=4000), checked_by(validate_no_environment)]
_Address = Annotated[_Text, checked_by(lambda text: text and validate_url(text))]


class OAuthSettings(Strict):
    clientId: _Text = ""  # Without one, Relay registers itself.
    clientSecret: _Text = ""
    scope: _Text = ""
    audience: _Text = ""
    # Without these two, Relay discovers them.
    authorizationUrl: _Address = ""
    tokenUrl: _Address = ""


def settings_of(connector: Connector) -> OAuthSettings:
    return OAuthSettings.model_validate(connector.config["auth"], extra="ignore")


def address_of(connector: Connector) -> str:
    """The URL to which the connector sends its tokens."""
    return connector.config[type_of(connector).address_field]
