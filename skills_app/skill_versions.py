"""Naming one version of a skill, as in `billing@3`."""

import copy
import re
from collections.abc import Mapping

from sessions_app import storage
from sessions_app.lib import jsontext
from skills_app.models import Skill

_PINNED = re.compile(r"(.+)@([1-9][0-9]{0,8})")


def split(name: str) -> tuple[str, int | None]:
    """The skill's own name, and the version's number if one is named."""
    return (found[1], int(found[2])) if (found := _PINNED.fullmatch(name)) else (name, None)


def skill_named(name: str, skills: Mapping[str, Skill]) -> Skill | None:
    """One of these skills, as it is now or as it was at the named version."""
    own_name, number = split(name)
    if not (skill := skills.get(own_name)) or number is None or number == skill.version:
        return skill
    return version_of(skill, number)


def version_of(skill: Skill, number: int) -> Skill | None:
    """An unsaved copy. Which apps may use it is always decided by the skill as it is now."""
    if not (version := skill.versions.filter(number=number).first()):
        return None
    earlier = copy.copy(skill)
    earlier.version = version.number
    for field in set(Skill.VERSIONED) - {"allowed_apps"}:
        default = Skill._meta.get_field(field).get_default()  # type: ignore[union-attr]
        setattr(earlier, field, version.content.get(field, default))
    return earlier


def add_earlier(skill: Skill, versions: dict[int, Skill]) -> None:
    """Store versions under numbers that the skill had not used before this transaction saved it."""
    if versions and (number := max(versions) + 1) > skill.version:
        skill.versions.filter(number=skill.version).update(number=number)
        Skill.objects.filter(pk=skill.pk).update(version=number)
    for number, each in versions.items():
        content = {name: getattr(each, name) for name in Skill.VERSIONED}
        storage.use(skill.tenant, len(jsontext.encode(content)))
        skill.versions.create(number=number, content=content | {"allowed_apps": skill.allowed_apps})
