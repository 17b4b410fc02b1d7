"""The routes under /v1."""

from django.urls import path

from relay_site.api import (
    approvals,
    calls,
    client_tokens,
    completions,
    feedback,
    files,
    mcp,
    profiles,
    runs,
    sessions,
    ui_chat,
    usage,
)
from relay_site.api.as_code.views import Config, ConfigSchema
from relay_site.api.configuration.agents import Agents
from relay_site.api.configuration.apps import Apps
from relay_site.api.configuration.backtests import BacktestDetail, ConnectorBacktest, ToolBacktest
from relay_site.api.configuration.connectors import Connectors
from relay_site.api.configuration.documents import Collections, Documents, Search
from relay_site.api.configuration.embeddings import EmbeddingEndpoints
from relay_site.api.configuration.keys import Keys
from relay_site.api.configuration.providers import ModelPolicyView, Providers
from relay_site.api.configuration.reviewer_groups import ReviewerGroups
from relay_site.api.configuration.skills import Skills
from relay_site.api.configuration.tenant import GroupMappings, IdentityProviders, SettingsView
from relay_site.api.configuration.tools import Tools
from relay_site.api.configuration.transcription import TranscriptionEndpoints
from relay_site.api.configuration.webhooks import Webhooks
from relay_site.api.evals import urls as evals

urlpatterns = [
    path("sessions/<id>/messages", sessions.Messages.as_view()),
    path("sessions/<id>", sessions.SessionDetail.as_view()),
    path("sessions", sessions.Sessions.as_view()),
    path("runs", runs.Runs.as_view()),
    path("runs/<id>", runs.RunDetail.as_view()),
    path("runs/<id>/events", runs.RunEvents.as_view()),
    path("runs/<id>/cancel", runs.CancelRun.as_view()),
    path("runs/<id>/feedback", feedback.RunFeedback.as_view()),
    path("runs/<id>/approve", approvals.Approve.as_view()),
    path("runs/<id>/reject", approvals.Reject.as_view()),
    path("runs/<id>/confirm", approvals.Confirm.as_view()),
    path("runs/<id>/tool-results", approvals.ToolResults.as_view()),
    path("calls", calls.Calls.as_view()),
    path("mcp/<id>", mcp.McpServer.as_view()),
    path("approvals", approvals.Approvals.as_view()),
    path("files", files.Files.as_view()),
    path("files/<id>", files.FileDetail.as_view()),
    path("files/<id>/content", files.FileBytes.as_view()),
    path("client-tokens", client_tokens.ClientTokens.as_view()),
    path("ui/chat", ui_chat.UiChat.as_view()),
    path("ui/chat/<id>/stream", ui_chat.UiChatStream.as_view()),
    path("ui/chat/<id>/messages", ui_chat.UiChatMessages.as_view()),
    path("chat/completions", completions.ChatCompletions.as_view()),
    path("models", completions.Models.as_view()),
    path("models/<id>", completions.ModelDetail.as_view()),
    path("users/<id>/profile", profiles.UserProfile.as_view()),
    path("users/<id>", profiles.EndUser.as_view()),
    path("feedback", feedback.RatingsReport.as_view()),
    path("usage", usage.UsageReport.as_view()),
    *Skills.routes("skills"),
    *Tools.routes("tools"),
    *Connectors.routes("connectors"),
    path("tools/<id>/backtest", ToolBacktest.as_view()),
    path("connectors/<id>/backtest", ConnectorBacktest.as_view()),
    path("backtests/<id>", BacktestDetail.as_view()),
    *ReviewerGroups.routes("reviewer-groups"),
    *Agents.routes("agents"),
    *Providers.routes("providers"),
    path("model-policy", ModelPolicyView.as_view()),
    *Apps.routes("apps"),
    *Keys.routes("api-keys"),
    *Webhooks.routes("webhooks"),
    *Documents.routes("documents"),
    path("collections", Collections.as_view()),
    path("search", Search.as_view()),
    *EmbeddingEndpoints.routes("embedding-endpoints"),
    *TranscriptionEndpoints.routes("transcription-endpoints"),
    *IdentityProviders.routes("identity-providers"),
    *GroupMappings.routes("group-mappings"),
    *evals.urlpatterns,
    path("settings", SettingsView.as_view()),
    path("config", Config.as_view()),
    path("config/schema", ConfigSchema.as_view()),
]
