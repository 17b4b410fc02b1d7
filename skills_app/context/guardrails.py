"""The rules that the turn's skills set for the model."""

from skills_app.context.base import Question, Source


class SkillGuardrails(Source):
    name = "skill_guardrails"
    priority = 100

    def applies(self, question: Question) -> bool:
        return bool(question.plan.guardrails)

    async def fetch(self, question: Question) -> str:
        return "\n".join(f"- {rule}" for rule in question.plan.guardrails)
