"""A document that uses every section, and the means to apply one."""

import os
import subprocess

from .client import ok
from .processes import clean_environment
from .relay import MANAGE

SPEC = b"""{"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"}, "paths": {
"/rates/{day}": {"get": {"operationId": "rates", "responses": {}}},
"/transfers": {"post": {"operationId": "transfer", "responses": {}, "requestBody": {"content":
  {"application/json": {"schema": {"properties": {"amount": {"type": "number"}}}}}}}}}}"""
ORDER = {
    "type": "object",
    "properties": {
        "order": {"type": "string"},
        "customer": {"type": "string"},
        "amount": {"type": "number"},
    },
}
SECRETS = {
    "TOOL_REFUND_HEADERS_AUTHORIZATION": "Bearer shop-secret-1",
    "CONNECTOR_BANK_AUTH_TOKEN": "bank-secret-2",
    "PROVIDER_OWN_API_KEY": "model-secret-3",
    "WEBHOOK_HOOK_URL": "http://127.0.0.1:9/hook-secret-4",
    "IDENTITY_PROVIDER_OKTA_CLIENT_SECRET": "okta-secret-5",
    "EMBEDDING_ENDPOINT_API_KEY": "embedding-secret-6",
}


def shop(url, reviewer):
    """Entries come before those that they name."""
    refund = {
        "name": "refund",
        "description": "Refunds.\nOnly once: no, 1.10, 1e3 and \u2028 are text. ",
        "input_schema": ORDER,
        "http": {
            "method": "POST",
            "url": f"{url}/refunds",
            "headers": {"Authorization": "${TOOL_REFUND_HEADERS_AUTHORIZATION}"},
        },
        "approval_rule": "input.amount > 50",
        "bind": {"customer": "user.id"},
        "lookups": {"order": {"tool": "the_order", "input": {"order": "input.order"}}},
        "rules": [
            {"when": "facts.order.customer != user.id", "then": "deny"},
            {"when": "input.amount > 500", "then": "review", "group": "finance", "approvals": 2},
        ],
        "limits": [{"sum": "input.amount", "max": 200, "then": "review"}],
        "redact": ["card"],
        "reviewers": [reviewer],
    }
    order = {"name": "the_order", "input_schema": ORDER, "http": {"method": "GET", "url": url}}
    auth = {"type": "bearer", "token": "${CONNECTOR_BANK_AUTH_TOKEN}"}
    model = {"name": "small", "input_price": 0.15, "output_price": 0.6}
    return {
        "settings": {"budget_usd": 12.5, "time_zone": "Europe/Paris", "required_provider": "own"},
        "group_mappings": [{"group": "Finance", "reviewer_group": "finance"}],
        "identity_provider": {
            "name": "Okta",
            "issuer": "https://id.example.com",
            "client_id": "1.10",
            "client_secret": "${IDENTITY_PROVIDER_OKTA_CLIENT_SECRET}",
        },
        "webhooks": [
            {"name": "hook", "url": "${WEBHOOK_HOOK_URL}", "app": "web", "enabled": False}
        ],
        "evals": [
            {
                "name": "smoke",
                "cases": [{"name": "a", "prompt": "Hi", "checks": [{"equals": "no"}]}],
            }
        ],
        "agents": [{"agent_id": "desk", "kind": "hosted", "skills": ["billing"]}],
        "skills": [{"name": "billing", "toolNames": ["refund"], "guardrails": ["no", "1e3"]}],
        "tools": [refund, order],
        "connectors": [{"id": "bank", "type": "http", "config": {"baseUrl": url, "auth": auth}}],
        "embedding_endpoint": {
            "base_url": url,
            "model": "e",
            "api_key": "${EMBEDDING_ENDPOINT_API_KEY}",
        },
        "transcription_endpoint": {"base_url": url, "model": "t", "usd_per_minute": 0.006},
        "model_policy": {"fast": "own/small", "allowed_models": ["own/small"]},
        "providers": [
            {"name": "own", "type": "openai", "base_url": url, "models": [model]}
            | {"api_key": "${PROVIDER_OWN_API_KEY}"}
        ],
        "reviewer_groups": [{"name": "finance", "members": [reviewer]}],
        "apps": [{"name": "web", "user_budget_usd": 0.25}],
    }


def post(tenant, document, secrets=SECRETS, client=None, **options):
    return (client or tenant.admin).post("/v1/config", document | {"secrets": secrets}, **options)


def apply(tenant, document, secrets=SECRETS, **options):
    return ok(post(tenant, document, secrets, **options))


def export(tenant):
    return ok(tenant.admin.get("/v1/config"))


def entry(document, section, name):
    return next(each for each in document[section] if name in each.values())


def relay(tenant, *arguments, **environment):
    """Runs a remote command where there is no data directory and no home."""
    settings = {
        "RELAY_URL": tenant.url,
        "RELAY_KEY": tenant.admin.key,
        "RELAY_DATA_DIR": os.devnull,
    }
    return subprocess.run(
        [*MANAGE, *map(str, arguments)],
        env=clean_environment(settings | environment),
        capture_output=True,
        text=True,
        check=False,
    )
