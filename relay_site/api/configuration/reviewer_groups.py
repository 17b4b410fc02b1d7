"""`/v1/reviewer-groups`."""

from rest_framework import serializers

from relay_site.api.configuration.base import Configure, RowSerializer
from relay_site.api.configuration.people import Reviewers
from skills_app.configuration.policies import tools_naming
from skills_app.models import ReviewerGroup


class ReviewerGroupSerializer(RowSerializer):
    members = Reviewers(required=False, help_text="The usernames of admins and reviewers.")
    used_by = serializers.SerializerMethodField(
        help_text="The tools and connectors whose policy names the group. While there are any, it"
        " cannot be deleted, and if it has too few members their calls wait until they expire."
    )

    class Meta:
        model = ReviewerGroup
        fields = ("id", "name", "members", "used_by")

    def get_used_by(self, row: ReviewerGroup) -> list[str]:
        return tools_naming(row)


class ReviewerGroups(Configure):
    noun = "reviewer_group"
    serializer_class = ReviewerGroupSerializer
