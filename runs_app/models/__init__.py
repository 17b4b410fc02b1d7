"""The rows that say what happened."""

from runs_app.models.backtests import Backtest
from runs_app.models.calls import (
    Approval,
    CallAnswer,
    LimitEntry,
    Need,
    Requirement,
    ToolCall,
    UnknownOutcome,
)
from runs_app.models.evals import CaseResult, EvalReservation, EvalResult, EvalSuite, RecordedCase
from runs_app.models.feedback import Feedback
from runs_app.models.files import Attachment, File, FileContent
from runs_app.models.notices import Delivery, NotificationType, Webhook
from runs_app.models.presence import Presence
from runs_app.models.providers import ProviderFailure
from runs_app.models.runs import Event, Lease, Run, StoredPlan
from runs_app.models.usage import RateBucket, Spend, Usage, UserRateBucket, UserUsage

__all__ = [
    "Approval",
    "Attachment",
    "Backtest",
    "CallAnswer",
    "CaseResult",
    "Delivery",
    "EvalReservation",
    "EvalResult",
    "EvalSuite",
    "Event",
    "Feedback",
    "File",
    "FileContent",
    "Lease",
    "LimitEntry",
    "Need",
    "NotificationType",
    "Presence",
    "ProviderFailure",
    "RateBucket",
    "RecordedCase",
    "Requirement",
    "Run",
    "Spend",
    "StoredPlan",
    "ToolCall",
    "UnknownOutcome",
    "Usage",
    "UserRateBucket",
    "UserUsage",
    "Webhook",
]
