"""The connected agent `bot`, the hosted agent `athena`, and sockets to reach them."""

import contextlib

import pytest

from tests.support.sockets import Agent, App


@pytest.fixture
def dial():
    """Opens sockets, and closes them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda kind, *arguments, **options: stack.enter_context(
            contextlib.closing(kind(*arguments, **options))
        )


@pytest.fixture
def token(tenant):
    return tenant.save("agents", agent_id="bot", kind="connected")["token"]


@pytest.fixture
def bot(dial, tenant, token):
    return dial(Agent, tenant.url, token)


@pytest.fixture
def athena(tenant):
    return tenant.save("agents", agent_id="athena", kind="hosted", skills=["helper"])


@pytest.fixture
def app(dial, tenant):
    return dial(App, tenant.url, tenant.chat.key)
