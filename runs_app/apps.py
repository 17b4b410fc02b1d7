"""Names the app in the admin, and connects it to the signals of the apps below it."""

from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save


class RunsConfig(AppConfig):
    name = "runs_app"
    verbose_name = "Activity"

    def ready(self) -> None:
        from runs_app.evals import rules  # noqa: F401 (it registers its configuration rules)
        from runs_app.policy import reviewers
        from runs_app.registry import checks  # noqa: F401 (it registers its configuration rules)
        from runs_app.store import embeddings, revoked_keys
        from sessions_app.auth.roles import losing_reviewer
        from sessions_app.models import ApiKey
        from skills_app.knowledge import metering
        from skills_app.models import Connector, DiscoveredTool, ReviewerGroup, Tool

        for model in (Tool, Connector, DiscoveredTool, ReviewerGroup):
            post_save.connect(reviewers.on_reviewers_changed, model)
        post_delete.connect(reviewers.on_reviewers_changed, ReviewerGroup)
        post_save.connect(revoked_keys.on_key_saved, ApiKey)
        losing_reviewer.connect(reviewers.warnings_for)
        metering.before_embedding.connect(embeddings.check_budgets)
        metering.after_embedding.connect(embeddings.charge)
