"""A skill's address as an MCP server, with settings to paste into common clients."""

import re
import shlex
from urllib.parse import quote

from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.registry import row_page
from relay_site.admin.base.rendering import origin_of, render_page, url_of
from sessions_app.lib import jsontext
from sessions_app.models import ApiKey
from skills_app.catalog import catalog_of
from skills_app.models import Skill


@row_page(Skill, "mcp", "MCP")
def mcp(request: HttpRequest, skill: Skill) -> HttpResponse:
    address = f"{origin_of(request)}/v1/mcp/{quote(skill.name, safe='')}"
    tools = catalog_of(skill.tenant_id, skill.tenant.revision).tools_of([skill])
    return render_page(
        request,
        "admin/build/mcp.html",
        "MCP",
        skill,
        address=address,
        tool_count=len(tools),
        keys_url=url_of(ApiKey),
        clients=_settings(re.sub(r"[^A-Za-z0-9_-]", "-", f"relay-{skill.name}"), address),
    )


def _settings(name: str, address: str) -> list[tuple[str, str, str]]:
    """Each client's name, where its settings go, and the settings. None of them holds the key."""

    def server(key: str) -> jsontext.Json:
        return {"url": address, "headers": {"Authorization": f"Bearer {key}"}}

    prompt = {"type": "promptString", "id": "relay-key", "description": "Relay key"}
    vs_code = {
        "inputs": [prompt | {"password": True}],
        "servers": {name: {"type": "http", **server("${input:relay-key}")}},
    }
    return [
        (
            "Claude Code",
            "Run this with RELAY_KEY set.",
            f"claude mcp add --transport http {name} {shlex.quote(address)} \\\n"
            '  --header "Authorization: Bearer $RELAY_KEY"',
        ),
        (
            "Codex",
            "Add this to ~/.codex/config.toml, and set RELAY_KEY.",
            f'[mcp_servers.{name}]\nurl = "{address}"\nbearer_token_env_var = "RELAY_KEY"',
        ),
        (
            "Cursor",
            "Add this to .cursor/mcp.json, and set RELAY_KEY.",
            jsontext.indented({"mcpServers": {name: server("${env:RELAY_KEY}")}}),
        ),
        (
            "VS Code",
            "Add this to .vscode/mcp.json. It asks for the key.",
            jsontext.indented(vs_code),
        ),
    ]
