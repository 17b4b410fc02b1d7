"""What was said before a run's message, as the search of documents needs it for a follow-up."""

from collections.abc import Iterator, Sequence

from runs_app.engine.replay import replayed
from runs_app.engine.windows import Window
from sessions_app.lib.jsontext import Json
from sessions_app.parts import parts_of, text_of
from skills_app.knowledge.search import Conversation, Exchange

MAX_EXCHANGES = 12


def conversation_of(window: Window, history: Sequence[Json]) -> Conversation:
    """Only what the model still sees counts, so replaced and withdrawn turns are left out."""
    exchanges: list[Exchange] = []
    answer = ""
    for role, text in _newest_first(window, history):
        if role == "assistant":
            answer = answer or text
        elif role == "user":
            exchanges.append(Exchange(text, answer))
            answer = ""
            if len(exchanges) == MAX_EXCHANGES:
                break
    return exchanges


def _newest_first(window: Window, history: Sequence[Json]) -> Iterator[tuple[str, str]]:
    """Each message's role and text. A client's history is not in the window yet."""
    for each in reversed(history):
        yield each["role"], text_of(parts_of(each["content"]))
    for message in reversed(replayed(window)):
        if role := {"prompt": "user", "answer": "assistant"}.get(message.kind):
            yield role, "\n".join(b["text"] for b in message.content if b["type"] == "text")
