"""Waiting for a condition instead of for a time."""

import time
from concurrent.futures import ThreadPoolExecutor

DEADLINE = 30


def until(condition, what="the condition", deadline=DEADLINE):
    """Polls until `condition()` is truthy, and returns that value."""
    end, pause = time.monotonic() + deadline, 0.005
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"Waited {deadline} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def at_once(*jobs):
    """Calls each job on a thread of its own, and returns their results in order."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def in_background(job, *args, **kwargs):
    """Starts a job on a thread, and returns its future."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(job, *args, **kwargs)
    pool.shutdown(wait=False)
    return future
