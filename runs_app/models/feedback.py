"""What end users thought of an answer."""

from django.db import models

from runs_app.models.runs import Run
from sessions_app.fields import JsonField
from sessions_app.models import Tenant


class Feedback(models.Model):
    class Rating(models.IntegerChoices):
        POSITIVE = 1
        NEGATIVE = -1

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="feedback")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    rating = models.SmallIntegerField(choices=Rating)
    comment = models.TextField(blank=True)
    skills = JsonField(help_text="The version of each skill that the run used.")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        indexes = (models.Index(fields=("tenant", "rating", "run"), name="feedback_by_rating"),)
