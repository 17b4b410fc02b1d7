"""A tool's policy, both as the run planned it and as it is now. The stricter one wins."""

import hashlib
from dataclasses import dataclass, field

from runs_app.policy.reviewers import reviewers_for
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import LiveTool, ToolSpec
from skills_app.tools.client import ClientTool


@dataclass(frozen=True)
class ToolPolicy:
    planned: ToolSpec
    tool: LiveTool
    tenant_id: int
    user_tokens: dict[str, str] = field(default_factory=dict, repr=False)  # Those of the run.

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        now = self.tool.spec
        return (now,) if now is self.planned or now == self.planned else (now, self.planned)

    @property
    def is_for_client(self) -> bool:
        return isinstance(self.tool, ClientTool)

    @property
    def target(self) -> str:
        """Empty for a client tool, whose calls Relay sends nowhere."""
        return "" if self.is_for_client else hashlib.sha256(self.tool.target.encode()).hexdigest()

    @property
    def user_token(self) -> str:
        """The end user's token to send, if the tool names one. The verdict checked it is there."""
        names = (spec.policy.user_token for spec in self.specs)
        return next((self.user_tokens[name] for name in names if name), "")

    @property
    def secrets(self) -> tuple[str, ...]:
        """What is removed from the tool's results."""
        return (*self.tool.secrets, *self.user_tokens.values())

    @property
    def has_lookups(self) -> bool:
        return any(spec.policy.lookups for spec in self.specs)

    @property
    def has_evaluation(self) -> bool:
        """Whether evaluating it finds anything that is worth storing with a call."""
        return any(
            spec.expressions or spec.policy.lookups or spec.policy.limits for spec in self.specs
        )

    @property
    def redact(self) -> list[str]:
        return [path for spec in self.specs for path in spec.policy.redact]

    @property
    def is_idempotent(self) -> bool:
        return all(spec.policy.idempotent for spec in self.specs)

    @property
    def approval_ttl_s(self) -> int:
        return min(spec.policy.approval_ttl_s for spec in self.specs)

    @property
    def reviewers(self) -> tuple[int, ...]:
        return reviewers_for(self.tool, self.planned.policy.reviewers)

    def is_read_only(self, input: Json) -> bool:
        return all(spec.is_read_only(input) for spec in self.specs)
