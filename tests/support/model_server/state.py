"""What the stand-in remembers: the calls that it received, its prompt cache and its gates."""

import asyncio
import collections

KEPT_REQUEST_BYTES = 64 * 2**20


class Gate:
    """Holds calls until a test opens it, and counts those whose caller gave up first."""

    def __init__(self):
        self.opened = asyncio.Event()
        self.arrived = 0
        self.abandoned = 0

    async def wait(self):
        self.arrived += 1
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.abandoned += 1
            raise


class Requests:
    """The newest model requests, unparsed, within a bound on memory."""

    def __init__(self):
        self.kept = collections.deque()
        self.size = 0

    def add(self, raw, headers, rejection):
        self.kept.append((raw, headers, rejection))
        self.size += len(raw)
        while self.size > KEPT_REQUEST_BYTES:
            self.size -= len(self.kept.popleft()[0])

    def clear(self):
        self.kept.clear()
        self.size = 0


counts = collections.Counter()
tries = collections.Counter()
requests = Requests()
tool_calls = collections.deque(maxlen=50_000)
cached = set()
gates = collections.defaultdict(Gate)
overrides = {}
