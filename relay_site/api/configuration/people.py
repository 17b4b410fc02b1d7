"""Reviewers, whom the API names by username and rows store by id."""

from collections.abc import Collection
from typing import Any

from django.contrib.auth.models import User
from rest_framework import serializers

from relay_site.api.fields import Texts
from sessions_app.auth.roles import who_may_decide


class Reviewers(Texts):
    """Someone who has lost their role may stay, so that a record can be sent back as it is.

    A deleted account is shown too, because a tool's empty list lets every reviewer decide.
    """

    def to_representation(self, ids: Any) -> list[str]:
        return list(self._names(ids).values())

    def to_internal_value(self, data: Any) -> list[int]:
        if not (names := super().to_internal_value(data)):
            return []
        stored = getattr(self.parent.instance, str(self.source), ())
        allowed = [*who_may_decide(self.context["view"].caller.tenant), *stored]
        ids = {name: id for id, name in self._names(allowed).items()}
        if unknown := [name for name in names if name not in ids]:
            problem = f"Not an admin or a reviewer of this tenant: {', '.join(unknown[:50])}."
            raise serializers.ValidationError(problem)
        return [ids[name] for name in dict.fromkeys(names)]

    def _names(self, ids: Collection[int]) -> dict[int, str]:
        known = self.context.get("usernames", {})
        if unknown := [each for each in ids if each not in known]:
            known.update(User.objects.filter(pk__in=unknown).values_list("pk", "username"))
        return {each: known.get(each, f"(deleted user {each})") for each in ids}
