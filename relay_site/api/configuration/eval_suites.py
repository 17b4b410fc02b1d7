"""`/v1/evals`: suites, with the cases that are written in them."""

from relay_site.api.configuration.base import Configure, RowSerializer
from relay_site.api.fields import Items, Object, Texts
from runs_app.models import EvalSuite


class EvalSuiteSerializer(RowSerializer):
    skills = Texts(required=False, max_length=50, help_text="With none, the default skills.")
    cases = Items(child=Object(), required=False, help_text="Those made from runs are not here.")

    class Meta:
        model = EvalSuite
        fields = ("name", "description", "skills", "model", "judge_model", "repeats", "cases")


class EvalSuites(Configure):
    noun = "eval_suite"
    serializer_class = EvalSuiteSerializer
    lookup_field = "name"
