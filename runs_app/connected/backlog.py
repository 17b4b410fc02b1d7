"""What an agent says about a paused event, kept in order until that event's run has resumed."""

from runs_app.connected.links import MAX_ANSWER_CHARACTERS
from runs_app.connected.usage import MAX_REPORTS, Charge
from runs_app.envelopes import Ending
from sessions_app.errors import RelayError

# A text is a token.
Message = str | Charge | Ending


class Backlog:
    """It keeps no more than the event could use, so its size is bounded."""

    def __init__(self) -> None:
        self._tokens: list[str] = []
        self._length = 0
        self._charges: list[Charge] = []
        self._ending: Ending | None = None

    def add(self, message: Message) -> None:
        if isinstance(message, Charge):
            if len(self._charges) >= MAX_REPORTS:
                raise RelayError("rate_limited", "This event has sent too many usage frames.")
            self._charges.append(message)
        elif not isinstance(message, str):
            self._ending = self._ending or message
        elif message and not self._ending and self._length <= MAX_ANSWER_CHARACTERS:
            self._tokens.append(message)
            self._length += len(message)

    def messages(self) -> list[Message]:
        return ["".join(self._tokens), *self._charges, *filter(None, [self._ending])]
