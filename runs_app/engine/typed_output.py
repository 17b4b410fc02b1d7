"""Getting an answer that fits the run's output schema.

No client is shown an answer before it has been checked. One that does not fit is shown only to the
model, in the request for another, and never enters the transcript.
"""

import re
from typing import Any

from runs_app.engine.execution import Execution
from runs_app.providers.base import Answer
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.parts import text_block
from skills_app.context.markers import NOTE, escaped, framed
from skills_app.tools import checks

MAX_RETRIES = 2
MAX_QUOTED_CHARACTERS = 8000  # of an answer that did not fit

_TOO_LONG = "It was cut off at the model's max_tokens. Raise that, or ask for less."
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class TypedOutput:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._run = execution, execution.run
        self._schema: Any = execution.run.output_schema
        # The answers that did not fit, and why. They follow the transcript in the next request.
        self.correction: list[Json] = []

    @property
    def instruction(self) -> str:
        """It goes with the user's message, because the schema may be an end user's own text."""
        return framed(
            "output_schema",
            "Call any tools that you need first. Your final answer to this one request must be "
            "only JSON, with no other text, and must fit this JSON Schema:\n"
            + jsontext.dumps(self._schema),
        )

    async def accept(self, answer: Answer) -> bool:
        """Take the answer as the run's output if it fits. Raises RelayError after the last try."""
        run, journal = self._run, self._execution.journal
        if answer.stop == "content_filter":
            raise self._ended_early("content_filter", "The model refused to answer.")
        output, problem = await self._read(answer)
        if not problem:
            run.output, run.text = output, jsontext.dumps(output)
            journal.emit({"type": "text_delta", "delta": run.text, "attempt": run.seq, "offset": 0})
            return True
        quoted = answer.text[:MAX_QUOTED_CHARACTERS]
        journal.emit({"type": "output_rejected", "text": quoted, "problem": problem})
        if run.tokens_left == 0:
            raise self._ended_early("length", "The request's max_tokens ran out.")
        if run.output_retries == MAX_RETRIES:
            # An error outlives erasure, so it quotes nothing of the answer.
            why = _TOO_LONG if answer.stop == "length" else f"The steps of {run.id} say why."
            raise RelayError(
                "invalid_output",
                f"The model's answer did not fit the output schema in {MAX_RETRIES + 1} tries. "
                + why,
            )
        run.output_retries += 1
        note = f"{NOTE}That answer was not accepted. {escaped(problem)}\nAnswer with only the JSON."
        self.correction += [
            {"role": "assistant", "content": [text_block(escaped(quoted.strip()) or "(nothing)")]},
            {"role": "user", "content": [text_block(note)]},
        ]
        return False

    def _ended_early(self, finish_reason: str, why: str) -> RelayError:
        """OpenAI's format has no error for this, so its encoder ends the reply with the details."""
        details = {"finish_reason": finish_reason, "usage": self._run.usage}
        message = f"There is no answer that fits the output schema. {why}"
        return RelayError("invalid_output", message, details=details)

    async def _read(self, answer: Answer) -> tuple[Any, str | None]:
        """The answer's value, and what is wrong with it."""
        if answer.stop == "length":
            return None, "It was cut off before its end."
        if any(block["type"] == "tool_use" for block in answer.blocks):
            return None, "No more tools can be called for this request."
        text = answer.text.strip()
        try:
            output = jsontext.parse(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
        except ValueError as error:
            return None, f"It is not JSON: {error}."
        async with self._execution.interruptible():
            problem = await checks.problem_with_output(output, self._schema, self._run.tenant_id)
        return output, problem
