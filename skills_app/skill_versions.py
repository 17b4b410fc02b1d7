"""Naming one version of a skill, as in `billing@3`."""

import copy
import re
from collections.abc import Mapping

from skills_app.models import Skill

_PINNED = re.compile(r"(.+)@([1-9][0-9]{0,8})")


def split(name: str) -> tuple[str, int | None]:
    """The skill's own name, and the version's number if one is named."""
    return (found[1], int(found[2])) if (found := _PINNED.fullmatch(name)) else (name, None)


def skill_named(name: str, skills: Mapping[str, Skill]) -> Skill | None:
    """One of these skills, or an unsaved copy of it as it was at the named version.

    Which apps may use it is always decided by the skill as it is now.
    """
    own_name, number = split(name)
    if not (skill := skills.get(own_name)) or number in (None, skill.version):
        return skill
    if not (version := skill.versions.filter(number=number).first()):
        return None
    earlier = copy.copy(skill)
    earlier.version = version.number
    for field in set(Skill.VERSIONED) - {"allowed_apps"}:
        default = Skill._meta.get_field(field).get_default()  # type: ignore[union-attr]
        setattr(earlier, field, version.content.get(field, default))
    return earlier
