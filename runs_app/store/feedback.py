"""Storing the feedback on a run, and counting it for each version of a skill."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import Count

from runs_app.models import Feedback, Run
from runs_app.models.runs import load_plan
from runs_app.store.locks import lock_tenants
from sessions_app import storage
from sessions_app.database.sizes import BYTES_PER_ROW
from sessions_app.errors import not_found
from sessions_app.models import Tenant


@dataclass
class Ratings:
    """The feedback on the runs that used one version of a skill."""

    skill: str
    version: int
    positive: int = 0
    negative: int = 0

    @property
    def total(self) -> int:
        return self.positive + self.negative

    @property
    def positive_rate(self) -> float:
        return self.positive / self.total


@transaction.atomic
def save(tenant: Tenant, run: Run, rating: int, comment: str) -> Feedback:
    """Replace the run's feedback. The lock keeps a comment from arriving just after an erasure."""
    lock_tenants(tenant.pk)
    if not Run.objects.filter(pk=run.pk, is_erased=False).exists():
        raise not_found("run", run.pk)
    before = Feedback.objects.filter(run=run).first()
    freed = BYTES_PER_ROW + len(before.comment) if before else 0
    storage.use(tenant, BYTES_PER_ROW + len(comment) - freed)
    skills = load_plan(run.plan_id).skills if run.plan_id else {}
    feedback = Feedback(run=run, tenant=tenant, rating=rating, comment=comment, skills=skills)
    feedback.save()
    return feedback


def ratings_of(tenant_id: int, skill: str = "") -> list[Ratings]:
    """By skill, newest version first. A run that used several skills counts for each."""
    found: dict[tuple[str, int], Ratings] = {}
    groups = Feedback.objects.filter(tenant=tenant_id).values_list("skills", "rating")
    for skills, rating, count in groups.annotate(Count("pk")):
        for name, version in skills.items():
            if skill in ("", name):
                ratings = found.setdefault((name, -version), Ratings(name, version))
                if rating > 0:
                    ratings.positive += count
                else:
                    ratings.negative += count
    return [found[key] for key in sorted(found)]
