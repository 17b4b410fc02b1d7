"""Loads the operator's Python tools when Django starts."""

import importlib

from django.apps import AppConfig
from django.conf import settings


class SkillsConfig(AppConfig):
    name = "skills_app"
    verbose_name = "Skills"

    def ready(self) -> None:
        for module in settings.RELAY_TOOL_MODULES:
            importlib.import_module(module)
