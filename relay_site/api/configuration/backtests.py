"""Backtests of a tool's or a connector's policy, and `/v1/backtests/{id}`."""

from typing import Any

import msgspec
from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.configuration.base import as_body_error
from relay_site.api.configuration.tools import POLICY_FIELDS, DiscoveredSerializer, PolicySerializer
from relay_site.api.fields import Flag, Object, Text
from relay_site.http.handoff import Handoff, later
from runs_app import service
from runs_app.models import Backtest
from runs_app.models.backtests import MAX_CALLS
from sessions_app.errors import not_found
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.catalog import catalog_of
from skills_app.configuration import policies
from skills_app.configuration import service as configuration
from skills_app.models import DiscoveredTool, Tool
from skills_app.models.tools import ToolSource
from skills_app.tools.base import ToolSpec
from skills_app.tools.policy_check.policies import problems_of

_OUTCOMES = ("allow", "confirm", "review", "deny")


class BacktestBody(PolicySerializer):
    last = serializers.IntegerField(min_value=1, max_value=MAX_CALLS, required=False)
    background = Flag(required=False, help_text="Answer 202 at once, and not when it is done.")

    class Meta:
        model = Tool
        fields = ("requiresApproval", *POLICY_FIELDS, "last", "background")


class BacktestedCall(serializers.Serializer):
    tool_call_id = Text()
    run_id = Text()
    tool = Text()
    at = serializers.DateTimeField()
    was = serializers.ChoiceField(_OUTCOMES, required=False)
    would_be = serializers.ChoiceField(_OUTCOMES, required=False)
    reason = Text(required=False, allow_blank=True)


class BacktestDifference(serializers.Serializer):
    kind = Text()
    phrase = Text()
    count = serializers.IntegerField()
    calls = BacktestedCall(many=True)


class NotJudged(serializers.Serializer):
    reason = Text()
    count = serializers.IntegerField()
    calls = BacktestedCall(many=True)


class BacktestResponse(serializers.Serializer):
    id = Text()
    status = serializers.ChoiceField(("running", "done", "failed"))
    done = serializers.IntegerField()
    total = serializers.IntegerField(allow_null=True)
    summary = Text(required=False)
    calls = serializers.IntegerField(required=False)
    outcomes = Object(required=False, help_text="How many calls would have had each outcome.")
    differences = BacktestDifference(many=True, required=False)
    not_judged = NotJudged(many=True, required=False)
    has_exact_totals = Flag(required=False)


def _shown(backtest: Backtest) -> Json:
    progress = {name: getattr(backtest, name) for name in ("id", "status", "done", "total")}
    return progress | (backtest.result or {})


def _described(noun: str) -> Any:
    return extend_schema(
        operation_id=f"backtest{noun.title()}",
        summary=f"Try a policy on the {noun}'s stored calls",
        request=BacktestBody,
        responses={200: BacktestResponse, 202: BacktestResponse},
    )


class _Starts(View):
    serializer_class = BacktestBody

    def start(self, row: ToolSource, unsaved: ToolSpec | None = None, name: str = "") -> Handoff:
        """Settings that the body leaves out stay as they are. `name` picks one of a row's tools."""
        serializer = self.get_serializer(row, data=self.data, partial=True)
        serializer.is_valid(raise_exception=True)
        values = dict(serializer.validated_data)
        last, wait = values.pop("last", MAX_CALLS), not values.pop("background", 0)
        if isinstance(row, DiscoveredTool):
            values = DiscoveredSerializer().values_for(row, values)
        vars(row).update(values)
        try:
            specs = [self._checked_copy(unsaved, row)] if unsaved else _checked_specs(row)
        except ValidationError as error:
            raise as_body_error(error, serializer) from None
        specs = [each for each in specs if name in ("", each.name)]

        async def work() -> Json:
            return _shown(await service.backtest(self.caller.tenant.pk, specs, last, wait=wait))

        return later(work, status=200 if wait else 202)

    def _checked_copy(self, spec: ToolSpec, holder: ToolSource) -> ToolSpec:
        """For a tool that has no row, so `holder` only carries its policy."""
        holder.clean_fields({each.name for each in holder._meta.fields} - {*POLICY_FIELDS})
        spec = msgspec.structs.replace(spec, policy=holder.policy)
        known = policies.known_in(catalog_of(self.caller.tenant.pk, self.caller.tenant.revision))
        if found := problems_of(spec.policy, [spec], known):
            raise ValidationError({each.setting: str(each) for each in found})
        return spec


def _checked_specs(row: ToolSource) -> list[ToolSpec]:
    configuration.check(row)
    return policies.specs_of(row)


class ToolBacktest(_Starts):
    @_described("tool")
    def post(self, request: Request, id: str) -> Handoff:
        """`id` may also be the name of any tool, since only the tenant's own have an id."""
        tenant, name = self.caller.tenant, self.id
        is_id = name.isascii() and name.isdecimal()
        if row := (is_id and tenant.tools.filter(pk=name).first()) or (
            tenant.tools.filter(name=name).first()
            or tenant.discoveredtools.filter(name=name).first()
        ):
            return self.start(row)
        catalog = catalog_of(tenant.pk, tenant.revision)
        if not (tool := catalog.tools.get(name)):
            raise not_found("tool", name)
        if source := catalog.sources[name]:
            return self.start(tenant.connectors.get(pk=source.pk), name=name)
        settings = jsontext.decode(jsontext.encode(tool.spec.policy))
        return self.start(Tool(tenant=tenant, **settings), tool.spec)


class ConnectorBacktest(_Starts):
    @_described("connector")
    def post(self, request: Request, id: str) -> Handoff:
        if not (connector := self.caller.tenant.connectors.filter(slug=self.id).first()):
            raise not_found("connector", self.id)
        return self.start(connector)


class BacktestDetail(View):
    @extend_schema(
        operation_id="getBacktest",
        summary="Read a backtest's progress or result",
        responses=BacktestResponse,
    )
    def get(self, request: Request, id: str) -> Response:
        if not (backtest := self.caller.tenant.backtests.filter(pk=self.id).first()):
            raise not_found("backtest", self.id)
        return Response(_shown(backtest))
