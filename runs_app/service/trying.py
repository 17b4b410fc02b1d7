"""Trying a policy or a model before it is used."""

import asyncio

from runs_app.engine import round_trip
from runs_app.models import Backtest
from runs_app.policy.backtest import jobs
from runs_app.policy.evaluation import Evaluation
from runs_app.policy.samples import Sample, evaluate_sample
from runs_app.providers.base import Model
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import ToolSpec


def try_policy(spec: ToolSpec, sample: Sample) -> Evaluation:
    """What the tool's policy decides for a made-up call. Call it in a view."""
    return evaluate_sample(spec, sample)


async def backtest(tenant_id: int, specs: list[ToolSpec], last: int, *, wait: bool) -> Backtest:
    """Try these tools' policies on their last stored calls. `wait` waits for the result."""
    return await jobs.start(tenant_id, specs, last, wait=wait)


async def check_models(models: list[Model], seconds: float = round_trip.TEST_SECONDS) -> Json:
    """Test each model. The result at the top is the first failure, or else the first result."""
    results = await asyncio.gather(*(round_trip.check(model, seconds) for model in models))
    return {**min(results, key=lambda result: result["ok"]), "results": results}
