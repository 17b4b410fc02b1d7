"""Turns a transcript's window into messages that any model API accepts."""

from runs_app.engine.windows import Window, WindowMessage
from sessions_app.lib.jsontext import Json
from sessions_app.models.sessions import is_thinking, role_of
from sessions_app.parts import text_block

# The signature of these blocks covers all that came before them. Other thinking has no such tie.
SIGNED = ("thinking", "redacted_thinking")


_NO_ANSWER = {"role": "assistant", "content": [text_block("[This turn ended without an answer.]")]}
_INTERRUPTED = text_block("[The answer was interrupted here.]")


def for_model(window: Window, signer: str) -> list[Json]:
    """Each call renders earlier messages as the last one did, which keeps the prompt cached."""
    fresh, messages = ("", signature_of(window, signer)), replayed(window)
    # A thinking block is bound to all that came before it, so once that changes it is dropped.
    stale = [at for at, message in enumerate(messages) if message.signed_for not in fresh]
    last_stale = max(stale, default=-1)
    rendered: list[Json] = []
    awaits_answer = False
    for at, message in enumerate(messages):
        role = role_of(message.kind)
        if role == "user":
            content = _user_content(message)
        else:
            content = _assistant_content(message, with_signed=at > last_stale)
        if content:
            if awaits_answer and message.kind in ("prompt", "note"):
                rendered.append(_NO_ANSWER)
            rendered.append({"role": role, "content": content})
            awaits_answer = message.kind in ("prompt", "results")
    return rendered


def replayed(window: Window) -> list[WindowMessage]:
    """The latest summary, then the other messages without the prompts that were withdrawn."""
    summary: list[WindowMessage] = []
    messages: list[WindowMessage] = []
    for message in window:
        if message.kind == "summary":
            summary = [message]
        elif message.kind == "rewind":
            continue
        elif message.kind != "withdrawn":
            messages.append(message)
        elif messages and messages[-1].kind == "prompt" and messages[-1].run_id == message.run_id:
            messages.pop()
    return summary + messages


def signature_of(window: Window, signer: str) -> str:
    """Identifies what thinking is bound to: the signer, the window's start and its last summary."""
    summaries = [message.position for message in window if message.kind == "summary"]
    return f"{signer[:12]}:{window[0].position}:{max(summaries, default=0)}"


def _user_content(message: WindowMessage) -> list[Json]:
    content = message.content
    if not message.context:
        return content
    if message.kind == "results":  # Some APIs take no text before results, and others none after.
        first, *rest = content
        return [first | {"content": f"{message.context}\n{first['content']}"}, *rest]
    return [text_block(message.context), *content]


def _assistant_content(message: WindowMessage, with_signed: bool) -> list[Json]:
    blocks = [each for each in message.content if each["type"] != "text" or each["text"].strip()]
    if not with_signed:
        blocks = [block for block in blocks if block["type"] not in SIGNED]
    while blocks and is_thinking(blocks[-1]):  # Model APIs refuse a message that ends in thinking.
        blocks.pop()
    return [*blocks, _INTERRUPTED] if blocks and message.kind == "interrupted" else blocks
