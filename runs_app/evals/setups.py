"""What a result is played against. It is fixed when the result starts, and holds no secret."""

from typing import Self

import msgspec

from sessions_app.lib.jsontext import Json
from skills_app.catalog import Catalog
from skills_app.models import Skill
from skills_app.plans import Plan
from skills_app.tools.base import ToolSpec


class Setup(msgspec.Struct):
    plan: Plan
    lookups: list[ToolSpec]  # The tools outside the plan that its policies call.
    output_schema: Json | None
    time_zone: str

    @classmethod
    def of(cls, catalog: Catalog, skills: list[Skill]) -> Self:
        plan = catalog.plan(skills)
        specs, known = list(plan.tools), {spec.name for spec in plan.tools}
        for spec in specs:  # The list grows, because a lookup's tool may have lookups too.
            for lookup in spec.policy.lookups.values():
                if lookup.tool not in known and (tool := catalog.tools.get(lookup.tool)):
                    known.add(lookup.tool)
                    specs.append(tool.spec)
        schemas = (skill.output_schema for skill in skills if skill.output_schema is not None)
        return cls(plan, specs[len(plan.tools) :], next(schemas, None), catalog.tenant.time_zone)

    @property
    def specs(self) -> list[ToolSpec]:
        return [*self.plan.tools, *self.lookups]
