"""The whole text of a file, for callers that show it to a model and do not index it."""

from collections.abc import Hashable

from skills_app.knowledge.reading import Unreadable
from skills_app.tools.base import ToolError
from skills_app.tools.sandbox import pool

JOB = "skills_app.knowledge.reading.job:read_text"


async def text_of(owner: Hashable, name: str, data: bytes, *, seconds: float = 30) -> str:
    """Read the file in the sandbox, as the kind that its name says. Raises Unreadable."""
    try:
        # A child process that has parsed an untrusted file is not used for another job.
        return await pool.run((owner, JOB), JOB, name, data, seconds=seconds, reuse=False)
    except TimeoutError:
        raise Unreadable(f"Reading the file takes over {seconds:g} seconds. Split it up.") from None
    except ToolError as error:
        raise Unreadable(str(error)) from None
