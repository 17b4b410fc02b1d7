"""The topics that runs use on the bus. A run's committed events have its id as their topic."""

QUEUE = "queue"  # There may be a queued run to claim.
CANCEL = "cancel"  # The run with this id should stop.
CHECKPOINT = "checkpoint"  # A reader needs the live text of the run with this id to be stored.
OFFER = "offer"  # (tenant, agent, run, process): the run's process has no socket of its agent.
CANCEL_EVENT = "cancel_event"  # (tenant, agent, run): the agent should stop working on the run.
NOTIFICATIONS = "notifications"  # (webhook, user), one of them None: a delivery is due.


def moved(run_id: str) -> str:
    """Carries the id of the process that took the run because it has the agent's socket."""
    return f"moved:{run_id}"


def calls(run_id: str) -> str:
    """One of the tool calls that this run's connected agent made has changed."""
    return f"calls:{run_id}"


def text(run_id: str) -> str:
    """Carries the run's live text, which is not stored yet."""
    return f"text:{run_id}"


def approvals(tenant_id: int) -> str:
    """One of the tenant's approvals was opened or closed."""
    return f"approvals:{tenant_id}"
