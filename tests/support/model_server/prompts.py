"""Reads a request's prompt as the real API does: as turns, as cache prefixes and as tokens."""

import hashlib
import json

from . import media, state

SMALLEST_CACHED_BYTES = 4096


def digest(prefix, text):
    return hashlib.sha256((prefix + text).encode(errors="replace")).hexdigest()


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def turns(body):
    """The messages as (role, blocks), with neighbours of one role merged."""
    merged = []
    for message in body.get("messages", []):
        blocks = as_blocks(message["content"])
        if merged and merged[-1][0] == message["role"]:
            merged[-1][1].extend(blocks)
        else:
            merged.append((message["role"], blocks))
    return merged


def prefixes(body):
    """Each block of the prompt, with the digest and token count of the prompt up to it."""
    blocks = [
        *(body.get("tools") or []),
        *as_blocks(body.get("system") or []),
        *(block for _, content in turns(body) for block in content),
    ]
    prefix, size = "", 0
    for block in blocks:
        if block.get("type") != "thinking":
            text = json.dumps({**block, "cache_control": None}, sort_keys=True)
            prefix, size = digest(prefix, text), size + len(media.as_counted(text.encode()))
        yield block, prefix, size // 4


def use_cache(body):
    """The tokens that this prompt reads from the cache, and those that it writes there."""
    walk = list(prefixes(body))
    marks = [at for at, (block, _, _) in enumerate(walk) if block.get("cache_control")]
    if body.get("cache_control"):
        marks.append(len(walk) - 1)
    if not marks:
        return 0, 0
    hits = (size for _, prefix, size in walk[: marks[-1] + 1] if prefix in state.cached)
    read = max(hits, default=0)
    state.cached.update(walk[at][1] for at in marks)
    return read, walk[marks[-1]][2] - read


def input_usage(body, raw):
    raw = media.as_counted(raw)
    read, written = use_cache(body) if len(raw) >= SMALLEST_CACHED_BYTES else (0, 0)
    state.counts.update(prompt_tokens=len(raw) // 4, cache_read_tokens=read)
    return {
        "input_tokens": max(len(raw) // 4 - read - written, 1),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }
