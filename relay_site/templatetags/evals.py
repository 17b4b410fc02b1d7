"""Template filters for the pages of evals."""

from django import template

from runs_app.evals.checks import quoted
from sessions_app.lib.jsontext import Json

register = template.Library()
register.filter("json_line", quoted)


@register.filter
def share_passed(side: Json | None) -> str:
    if not side:
        return "absent"
    return f"{side['passes']} of {side['passes'] + side['failures'] + side['errors']} passed"
