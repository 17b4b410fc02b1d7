"""Signals around each request to an embeddings endpoint, so that `runs_app` can charge for it."""

from typing import NamedTuple

from django.dispatch import Signal


class Payer(NamedTuple):
    """Whom a request is charged to. Indexing has no payer, and counts for the first app."""

    app_id: int | None = None
    key_id: int | None = None
    skill: str = ""
    user_id: str = ""
    session_id: str = ""
    has_client_token: bool = False


class Bill(NamedTuple):
    tenant_id: int
    payer: Payer
    base_url: str
    model: str
    on_operator: bool
    cost: int | None = None  # In billionths of a dollar, for a request not priced by its tokens.


NO_PAYER = Payer()

# Both are sent on a database thread, with `bill` and `tokens`. A receiver of the first raises
# RelayError to refuse the request.
before_embedding = Signal()
after_embedding = Signal()
