"""Estimate a job's cores, memory and run time from the size of its model."""

from dataclasses import replace

from hibermimo.engines.registry import get_engine
from hibermimo.pipeline.inspection import EncodingSummary, Inspection
from hibermimo.pipeline.spec import Resources
from hibermimo.study.models import ModelSpec

ARTICLE_RESOURCES = Resources(megabytes=4000)
PAPER_RESOURCES = Resources(threads=2)

_BASE = Resources()
# Copies of the draws and of the predictors that a job holds at its peak.
_PEAK_COPY_COUNT = 8
_BYTES_PER_NUMBER = 8
_REPLICATE_COUNT = 400  # of a large table, whose checks hold each group's events in each
# Approximate costs on one core. A pass evaluates every row once, as a gradient does.
_GRADIENTS_PER_ITERATION = 30
_SECONDS_PER_ROW, _SECONDS_PER_CELL = 2e-8, 1e-9
_TIME_SAFETY_FACTOR = 5
# A random forest: 300 trees of about 20 levels, at about 5 passes for each level.
_BASELINE_PASS_COUNT = 30_000
# Up to this product of rows, components and tens of starts, a job takes a second or two.
_MAX_IN_PROCESS_SIZE = 100_000


def estimate_fit_resources(encoded: EncodingSummary, spec: ModelSpec) -> Resources:
    """Estimate the resources of one fit, to all rows or without one fold."""
    engine = get_engine(spec)
    pass_count = _GRADIENTS_PER_ITERATION * (spec.sampler.warmup + spec.sampler.draws)
    tens_of_starts = 5 if spec.components > 1 else 1
    is_small = encoded.rows * spec.components * tens_of_starts <= _MAX_IN_PROCESS_SIZE
    return Resources(
        threads=engine.get_thread_count(spec),
        # A fit compiles its program itself if that has left the cache.
        megabytes=max(_estimate_model_megabytes(encoded, spec), engine.compile_megabytes),
        minutes=_estimate_minutes(encoded.rows, encoded.columns, pass_count * spec.components),
        in_process=is_small and engine.is_fast(spec),
    )


def estimate_bootstrap_resources(
    encoded: EncodingSummary, spec: ModelSpec, replicate_count: int
) -> Resources:
    """Estimate the resources of `replicate_count` consecutive fits."""
    single_fit = estimate_fit_resources(encoded, spec)
    minutes = _BASE.minutes + replicate_count * (1 + single_fit.minutes - _BASE.minutes)
    return replace(single_fit, minutes=minutes, in_process=False)


def estimate_query_resources(encoded: EncodingSummary, spec: ModelSpec) -> Resources:
    """Estimate the resources of a job that evaluates a stored fit's draws."""
    pass_count = _GRADIENTS_PER_ITERATION * spec.sampler.chains * spec.sampler.draws // 10
    is_small = 5 * encoded.rows * spec.components <= _MAX_IN_PROCESS_SIZE
    return Resources(
        megabytes=_estimate_model_megabytes(encoded, spec, _REPLICATE_COUNT * encoded.groups),
        minutes=_estimate_minutes(encoded.rows, encoded.columns, pass_count * spec.components),
        in_process=is_small and not spec.capabilities.has_chains,
    )


def estimate_notebook_resources(encoded: EncodingSummary, spec: ModelSpec) -> Resources:
    """Estimate the resources of a model's notebook. It starts a kernel, so it gets a subprocess."""
    return replace(estimate_query_resources(encoded, spec), in_process=False)


def estimate_baseline_resources(inspection: Inspection) -> Resources:
    """Estimate the resources of training one classifier on the baselines' feature matrix."""
    row_count, column_count = inspection.feature_shape
    return Resources(
        megabytes=_estimate_megabytes(row_count * column_count),
        minutes=_estimate_minutes(row_count, column_count, _BASELINE_PASS_COUNT),
    )


def estimate_table_resources(inspection: Inspection) -> Resources:
    """Estimate the resources of a job that reads and writes tables, and fits nothing."""
    row_counts = [encoded.rows for encoded in inspection.models.values()]
    return Resources(in_process=max(row_counts) <= _MAX_IN_PROCESS_SIZE)


def _estimate_model_megabytes(
    encoded: EncodingSummary, spec: ModelSpec, other_count: int = 0
) -> int:
    """Return the peak memory for a model's design matrix, draws and `other_count` numbers."""
    draw_count = spec.sampler.chains * spec.sampler.draws
    model_count = encoded.rows * encoded.columns + draw_count * encoded.parameters
    return _estimate_megabytes(model_count + other_count)


def _estimate_megabytes(number_count: int) -> int:
    """Return the peak memory of a job whose arrays hold `number_count` numbers."""
    return _BASE.megabytes + _BYTES_PER_NUMBER * _PEAK_COPY_COUNT * number_count // 10**6


def _estimate_minutes(row_count: int, column_count: int, pass_count: int) -> int:
    """Return a time limit for `pass_count` passes over a design matrix of this size."""
    seconds_per_pass = row_count * (_SECONDS_PER_ROW + _SECONDS_PER_CELL * column_count)
    return _BASE.minutes + int(_TIME_SAFETY_FACTOR * pass_count * seconds_per_pass / 60)
