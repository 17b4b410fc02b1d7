"""The rows that say what a tenant's agents can do and know."""

from skills_app.models.agents import Agent
from skills_app.models.connectors import Connector, DiscoveredTool
from skills_app.models.group_mappings import GroupMapping
from skills_app.models.mcp_sessions import McpSession
from skills_app.models.oauth import OAuthAttempt, OAuthGrant
from skills_app.models.providers import ModelPolicy, ModelProvider
from skills_app.models.skills import Skill, SkillVersion, Tier
from skills_app.models.tools import ReviewerGroup, Tool
from skills_app.models.transcription import TranscriptionEndpoint

__all__ = [
    "Agent",
    "Connector",
    "DiscoveredTool",
    "GroupMapping",
    "McpSession",
    "ModelPolicy",
    "ModelProvider",
    "OAuthAttempt",
    "OAuthGrant",
    "ReviewerGroup",
    "Skill",
    "SkillVersion",
    "Tier",
    "Tool",
    "TranscriptionEndpoint",
]
