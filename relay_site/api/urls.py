"""The routes under /v1."""

from django.urls import path

from relay_site.api import approvals, profiles, runs, sessions, usage
from relay_site.api.configuration.agents import Agents
from relay_site.api.configuration.connectors import Connectors
from relay_site.api.configuration.documents import Collections, Documents, Search
from relay_site.api.configuration.embeddings import EmbeddingEndpoints
from relay_site.api.configuration.keys import Keys
from relay_site.api.configuration.providers import Policy, Providers
from relay_site.api.configuration.skills import Skills
from relay_site.api.configuration.tools import Tools
from relay_site.api.configuration.webhooks import Webhooks

urlpatterns = [
    path("sessions/<id>/messages", sessions.Messages.as_view()),
    path("sessions/<id>", sessions.SessionDetail.as_view()),
    path("sessions", sessions.Sessions.as_view()),
    path("runs", runs.Runs.as_view()),
    path("runs/<id>", runs.RunDetail.as_view()),
    path("runs/<id>/events", runs.RunEvents.as_view()),
    path("runs/<id>/cancel", runs.CancelRun.as_view()),
    path("runs/<id>/approve", approvals.Approve.as_view()),
    path("runs/<id>/reject", approvals.Reject.as_view()),
    path("approvals", approvals.Approvals.as_view()),
    path("users/<id>/profile", profiles.UserProfile.as_view()),
    path("users/<id>", profiles.EndUser.as_view()),
    path("usage", usage.UsageReport.as_view()),
    *Skills.routes("skills"),
    *Tools.routes("tools"),
    *Connectors.routes("connectors"),
    *Agents.routes("agents"),
    *Providers.routes("providers"),
    path("model-policy", Policy.as_view()),
    *Keys.routes("api-keys"),
    *Webhooks.routes("webhooks"),
    *Documents.routes("documents"),
    path("collections", Collections.as_view()),
    path("search", Search.as_view()),
    *EmbeddingEndpoints.routes("embedding-endpoints"),
]
