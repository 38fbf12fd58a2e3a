"""Fit one model: run its engine, check the result, and summarise it as a `FitResult`."""

from dataclasses import replace

from hibermimo.data.design import Design
from hibermimo.engines.base import FitRequest
from hibermimo.engines.registry import get_engine
from hibermimo.engines.results import ChainResult, MaximumResult
from hibermimo.fitting.chain_assessment import assess_chains
from hibermimo.fitting.maximum_assessment import assess_maximum
from hibermimo.fitting.result import FitResult
from hibermimo.model.structure import Model
from hibermimo.threads import limit_to_one_thread


def fit_model(
    model: Model, design: Design, seed: int, cores: int, name: str = "model"
) -> FitResult:
    """Fit `model` to `design`. The result depends on `seed`, and not on `cores`.

    `name` is the model's name in progress messages.
    """
    engine = get_engine(model.spec)
    request = FitRequest(model, design, seed, cores, name, engine.create_timer())
    with limit_to_one_thread():
        match engine.fit_model(request):
            case ChainResult() as chains:
                result = assess_chains(request, chains)
            case MaximumResult() as maximum:
                with request.timer.measure_block():
                    result = assess_maximum(request, maximum)
    cpu_seconds = round(request.timer.seconds, 3)
    return replace(result, record=result.record.model_copy(update={"cpu_seconds": cpu_seconds}))
