"""The configuration rules for suites."""

from django.core.exceptions import ValidationError

from runs_app.models import EvalSuite
from skills_app.configuration.rules import rule
from skills_app.skill_versions import skill_named


@rule(EvalSuite, reads_catalog=True)
def _suite_is_usable(suite: EvalSuite, stored: EvalSuite | None) -> None:
    known = {skill.name: skill for skill in suite.tenant.skills.all()}
    added = [name for name in suite.skills if not (stored and name in stored.skills)]
    if missing := [name for name in added if not skill_named(name, known)]:
        raise ValidationError({"skills": f"Not found: {', '.join(missing)}."})
    recorded = set(suite.recorded.values_list("name", flat=True)) if suite.pk else set()
    if taken := recorded & {each["name"] for each in suite.cases}:
        raise ValidationError(
            {"cases": f"A case that was made from a run is named {min(taken)!r}."}
        )
