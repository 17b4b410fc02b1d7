"""Unguessable ids that sort by the time when they were made."""

import random
import time
from datetime import datetime

_random = random.SystemRandom()


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns():016x}{_random.getrandbits(64):016x}"


def first_id_at(prefix: str, moment: datetime) -> str:
    """Sorts after the ids that were made before this second, and before all others."""
    return f"{prefix}_{int(moment.timestamp()) * 10**9:016x}"
