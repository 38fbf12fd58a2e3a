"""The engine for each `method`. A new one also declares its capabilities in `study.methods`."""

from hibermimo.engines.base import Engine
from hibermimo.engines.mcem.engine import MonteCarloEmEngine
from hibermimo.engines.ml.engine import MaximumLikelihoodEngine
from hibermimo.engines.stan.engine import StanEngine
from hibermimo.study.models import ModelSpec

ENGINES: dict[str, Engine] = {
    engine.method: engine
    for engine in (
        StanEngine("nuts"),
        StanEngine("hmc"),
        MaximumLikelihoodEngine("ml"),
        MonteCarloEmEngine("mcem"),
    )
}


def get_engine(spec: ModelSpec) -> Engine:
    """Return the engine that `spec.method` names."""
    return ENGINES[spec.method]
