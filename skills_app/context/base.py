"""What a context source is asked, and what it is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from skills_app.catalog import Catalog
from skills_app.plans import Plan


@dataclass(frozen=True)
class Question:
    catalog: Catalog
    plan: Plan
    user_id: str
    prompt: str
    payload: str = ""  # what an app sent with the prompt


class Source(ABC):
    name: ClassVar[str]
    # When the budget is short, the highest priority is served first.
    priority: ClassVar[int]
    timeout_s: ClassVar[float] = 2

    @abstractmethod
    def applies(self, question: Question) -> bool:
        """Whether there could be anything to fetch. This must be instant."""

    @abstractmethod
    async def fetch(self, question: Question) -> str:
        """The text for the model, or an empty one."""
