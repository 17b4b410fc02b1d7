"""The base class of context sources, with the input that they get and the excerpts they return."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from sessions_app.lib.jsontext import Json
from sessions_app.parts import Part, text_of
from skills_app.catalog import Catalog
from skills_app.knowledge.metering import NO_PAYER, Payer
from skills_app.knowledge.search import Conversation
from skills_app.plans import Plan


@dataclass(frozen=True)
class Question:
    catalog: Catalog
    plan: Plan
    user_id: str
    parts: list[Part]
    payload: str = ""  # The JSON that an app sent along with the message.
    payer: Payer = NO_PAYER
    # Gives what was said before. It is a function, so that only a source that needs it pays for it.
    conversation: Callable[[], Conversation] = tuple

    @property
    def prompt(self) -> str:
        """The text of the user's message."""
        return text_of(self.parts)


class Excerpt(NamedTuple):
    """Text that is kept whole or not at all. If it is kept, the reply names its document."""

    text: str
    document: Json  # It must have an `id`.
    place: str = ""
    passage: str = ""  # The document's own words, if `text` adds a label to them.


class Source(ABC):
    name: ClassVar[str]
    # When the budget is short, the highest priority is served first.
    priority: ClassVar[int]
    timeout_s: ClassVar[float] = 2
    # If true, the source is reported and uses the budget, but is not added to the user's message.
    is_in_system_prompt: ClassVar[bool] = False

    @abstractmethod
    def applies(self, question: Question) -> bool:
        """Whether there could be anything to fetch. This must be instant."""

    @abstractmethod
    async def fetch(self, question: Question) -> str | list[Excerpt]:
        """The text for the model, or excerpts with the best first. Empty if there is nothing."""
