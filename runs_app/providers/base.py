"""The interface between the engine and a model API. Content is always in Anthropic's blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from sessions_app.lib.jsontext import Json
from sessions_app.parts import USUAL_BYTES_PER_TOKEN

Stop = Literal["stop", "tool_use", "length", "content_filter"]

# The cap on a reported token count. No real call reaches it, and it keeps costs within 64 bits.
MAX_COUNT = 2_000_000
# The type of a block that holds state which its server wants back. See `common/thinking.py`.
OPAQUE = "opaque_thinking"


def opaque(data: Json) -> Json:
    return {"type": OPAQUE, "data": data}


def likely_tokens(size: int) -> int:
    return size // USUAL_BYTES_PER_TOKEN


@dataclass(frozen=True)
class Request:
    model: str
    system: str
    tools: list[Json]
    messages: list[Json]
    max_tokens: int
    # A provider may use this to constrain the answer. The messages ask for it too.
    output_schema: Json | None = None
    is_correction: bool = False  # The model has tried to give its final answer, which did not fit.


@dataclass
class Answer:
    """The provider fills this in while it streams, so an interrupted call still has its usage."""

    blocks: list[Json] = field(default_factory=list)
    stop: Stop | None = None
    tokens_in: int = 0  # Cached tokens are not included.
    tokens_out: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    is_from_ollama: bool = False  # Ollama silently truncates a long prompt.
    unseen_length: int = 0  # The characters of thinking and tool input that have streamed so far.

    @property
    def counts(self) -> dict[str, int]:
        """The token counts, each kept between 0 and MAX_COUNT whatever the provider reported."""
        names = ("tokens_in", "tokens_out", "cache_read_tokens", "cache_write_tokens")
        return {name: min(max(getattr(self, name), 0), MAX_COUNT) for name in names}

    @property
    def has_prompt_count(self) -> bool:
        return max(self.tokens_in, self.cache_read_tokens, self.cache_write_tokens) > 0

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.blocks if block["type"] == "text")


class ProviderError(Exception):
    """The message is shown to callers, so it holds nothing of the provider's own reply.

    That reply goes in `detail`, which only the provider's owner sees, with secrets removed.
    """

    def __init__(
        self, message: str, *, passing: bool = False, retry_after: float = 0, detail: str = ""
    ) -> None:
        super().__init__(message)
        self.passing, self.retry_after, self.detail = passing, retry_after, detail


class AccountError(ProviderError):
    """The provider's owner must act. A retry cannot help, but another provider can."""


class PromptTooLong(ProviderError):
    def __init__(
        self, message: str = "The conversation is too long for the model.", *, detail: str = ""
    ) -> None:
        super().__init__(message, detail=detail)


class Provider(ABC):
    @abstractmethod
    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        """Fill in the answer, passing each piece of its text to `say`. Raises ProviderError."""

    async def warm(self) -> None:  # noqa: B027
        """Do any slow set-up now, so that the first call does not wait for it."""


class Price(NamedTuple):
    """Billionths of a dollar per token."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0


@dataclass(frozen=True)
class Model:
    name: str
    provider: Provider
    # Pairs of a token count and the price for prompts longer than that. The first count is 0.
    prices: tuple[tuple[int, Price], ...] = ((0, Price()),)
    window: int = 200_000
    max_tokens: int = 16_000
    on_operator: bool = False
    reads_images: bool = False
    reads_pdfs: bool = False
    api_name: str = ""  # What the API calls it. `name` is "provider/model" if names clash.
    server: str = ""  # Thinking is sent back only to the server that signed it.
    provider_id: int | None = None  # None for the provider that ANTHROPIC_API_KEY sets up
    secrets: tuple[str, ...] = field(default=(), repr=False)  # Removed from the provider's errors.

    def limited_to(self, tokens: int | None) -> "Model":
        """The same model, with answers of at most so many tokens."""
        return replace(self, max_tokens=min(tokens, self.max_tokens)) if tokens else self

    def price_at(self, prompt_tokens: int) -> Price:
        return next(
            price for start, price in reversed(self.prices) if prompt_tokens > start or not start
        )

    def cost_of(self, answer: Answer) -> int:
        new, out, read, written = answer.counts.values()
        price = self.price_at(new + read + written)
        return round(
            new * price.input
            + out * price.output
            + read * price.cache_read
            + written * price.cache_write
        )
