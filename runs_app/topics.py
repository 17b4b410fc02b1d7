"""What runs say on the bus. A run's own id is the topic of its entries."""

QUEUE = "queue"  # there may be a run to claim
CANCEL = "cancel"  # with a run's id
CHECKPOINT = "checkpoint"  # with a run's id: a reader lacks text that is not stored yet


def approvals(tenant_id: int) -> str:
    """One of the tenant's approvals was opened or closed."""
    return f"approvals:{tenant_id}"
