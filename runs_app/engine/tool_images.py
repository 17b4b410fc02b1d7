"""Keeps the images that a tool returned, so that the model and reviewers are shown them."""

from runs_app.engine.execution import Execution
from runs_app.models import ToolCall
from runs_app.policy.evaluation import Evaluation
from runs_app.policy.tool_policy import ToolPolicy
from sessions_app.errors import RelayError
from sessions_app.parts import Part, blocks_of

MAX_IMAGES = 8


async def keep(
    execution: Execution,
    call: ToolCall,
    images: list[bytes],
    policy: ToolPolicy,
    evaluation: Evaluation,
) -> None:
    """The call has succeeded, so an image that cannot be kept costs it only a note."""
    parts: list[Part] = []
    problems = [f"Only the first {MAX_IMAGES} are shown."] * (len(images) > MAX_IMAGES)
    if policy.redact or evaluation.output_rules:
        images, problems = [], ["The tool's policy cannot be applied to images."]
    for number, data in enumerate(images[:MAX_IMAGES], start=1):
        name = f"{call.name} image {number}"
        try:
            parts.append(await execution.store.keep_image(execution, name, data))
        except RelayError as error:
            problems.append(error.message)
    call.files = blocks_of(parts) or None
    if problems:
        note = f"You cannot see some of this result's images. {' '.join(dict.fromkeys(problems))}"
        call.note = f"{call.note} {note}".strip()
