"""Pins processes to cores, and reads what they use."""

import contextlib
import os
import platform
import resource
import signal
from collections.abc import Callable, Iterator

import psutil

CAN_PIN = hasattr(os, "sched_setaffinity")
CORES = sorted(os.sched_getaffinity(0)) if CAN_PIN else []
SERVER_CORES, LOAD_CORES = CORES[:1], CORES[1:] or CORES


@contextlib.contextmanager
def pinned(cores: list[int]) -> Iterator[None]:
    """Runs the block on these cores. A process started in it stays there, with its children."""
    if not CAN_PIN:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = count if hard == resource.RLIM_INFINITY else min(count, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def clean_up_if_terminated() -> None:
    """Treats SIGTERM as Ctrl-C: the servers have their own process groups, and would outlive us."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def description() -> str:
    shared = "server and load share their cores"
    layout = "each server and its database on one core" if len(CORES) > 1 else shared
    return (
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"{os.cpu_count()} cores at load average {os.getloadavg()[0]:.1f}; {layout}"
    )


def summed(pid: int, reading: Callable[[psutil.Process], float]) -> float:
    """A reading of this process, added to that of all its descendants."""
    root, total = psutil.Process(pid), 0.0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += reading(process)
    return total


def cpu_seconds(pid: int) -> float:
    """User and system time, with that of children that have exited."""
    return summed(pid, lambda process: sum(process.cpu_times()[:4]))


def memory_mb(pid: int) -> float:
    return summed(pid, lambda process: process.memory_info().rss / 2**20)


def threads(pid: int) -> float:
    return summed(pid, psutil.Process.num_threads)
