"""Unguessable ids that sort by the time when they were made."""

import random
import time

_random = random.SystemRandom()


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns():016x}{_random.getrandbits(64):016x}"
