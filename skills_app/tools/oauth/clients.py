"""Works out which authorization server a connector uses, from its settings or by discovery."""

import asyncio
import importlib

import msgspec
from yarl import URL

from skills_app.models import Connector
from skills_app.tools.oauth.endpoints import Client
from skills_app.tools.oauth.settings import address_of, settings_of


async def client_for(connector: Connector) -> Client:
    """Its id is empty if Relay must still register itself."""
    settings = settings_of(connector)
    # MCP requires the resource indicator (RFC 8707). Other APIs' servers may refuse one.
    address = URL(address_of(connector)).with_query(None).with_fragment(None)
    resource = str(address) if connector.type == "mcp" else ""
    if settings.tokenUrl:
        urls = {"token_url": settings.tokenUrl, "authorization_url": settings.authorizationUrl}
        client = msgspec.convert(urls | {"resource": resource}, Client)
    else:
        name = "skills_app.tools.oauth.metadata"
        metadata = await asyncio.to_thread(importlib.import_module, name)
        client = await metadata.discover(connector, resource)
    scope = settings.scope or client.scope
    return msgspec.structs.replace(client, id=settings.clientId, scope=scope)
