"""`hibermimo check`: read and validate a study, fit nothing, and print what was understood."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hibermimo.comparison.folds import resolve_fold_count
from hibermimo.data.design import Design
from hibermimo.data.prepare import Dataset
from hibermimo.errors import format_values
from hibermimo.model.identification import find_aliased_parameters
from hibermimo.model.structure import Model
from hibermimo.pipeline.exit_status import EXIT_SUCCESS
from hibermimo.pipeline.inspection import (
    build_averaged_rows,
    check_text,
    read_inputs,
    replace_fold_count,
)
from hibermimo.pipeline.run import StudyRun
from hibermimo.study.description import describe_membership_unit
from hibermimo.study.schema import Study

_MAX_LISTED_TERMS = 30


def run_command(options: Namespace) -> int:
    """Print a description of the data, of each model and of the comparison."""
    study = StudyRun(options.study, Path()).read_study()
    dataset, models = read_inputs(study)
    fold_count = resolve_fold_count(models, study.compare)
    check_text(replace_fold_count(study, fold_count), options.study.parent)
    lines = [study.title, *_describe_data(study, dataset, [model for model, _ in models.values()])]
    for name, (model, design) in models.items():
        lines += ["", f"Model {name}", *_describe_model(model, design)]
        averaging = build_averaged_rows(study, dataset, model, design).record
        lines += [f"  {line}" for line in averaging.describe_rule()]
    labels = "given" if study.compare.labels == "given" else "summed out"
    lines += ["", f"Compared by {study.compare.unit}, with any labels {labels}"]
    if fold_count:
        lines.append(f"  {fold_count}-fold cross-validation")
    lines += [f"  baseline: {name}" for name in study.compare.baselines]
    print("\n".join(lines))
    return EXIT_SUCCESS


def _describe_data(study: Study, dataset: Dataset, models: list[Model]) -> Iterator[str]:
    """Yield lines on the rows, the outcome, the sampling design and each predictor."""
    summary, data, rows = dataset.summary, study.data, dataset.rows
    groups = f" in {len(models[0].encoder.groups):,} groups ({data.group})" if data.group else ""
    yield f"  {len(rows):,} {'simulated ' if data.simulated else ''}rows{groups}"
    if summary.rows_not_kept:
        yield f"  {summary.rows_not_kept:,} rows left out by data.keep"
    if summary.missing:
        missing = ", ".join(f"{name} {count:,}" for name, count in summary.missing.items())
        yield f"  {summary.rows_read - len(rows):,} rows dropped for missing values: {missing}"
    counts = rows.get_numbers(data.counts) if data.counts else np.ones(len(rows))
    events = counts @ rows.get_numbers(data.outcome)
    trials = counts @ rows.get_numbers(data.trials) if data.trials else counts.sum()
    event = "successes" if data.trials else f"are {summary.event!r}, the event"
    if isinstance(data.event, tuple):
        event += f", and not {summary.non_event!r}"
    yield f"  {data.outcome}: {events:,.0f} of {trials:,.0f} ({events / trials:.1%}) {event}"
    if data.survey_columns:
        keys = data.survey_columns | {"group_weights": data.group_weights}
        yield "  design-based errors: " + ", ".join(
            f"{key} {name!r}" for key, name in keys.items() if name
        )
    for name in summary.numeric:
        yield (
            f"  {name}: numbers from {rows.get_numbers(name).min():g} "
            f"to {rows.get_numbers(name).max():g}"
        )
    factors = {name: levels for model in models for name, levels in model.encoder.levels.items()}
    for name, (reference, *other_levels) in factors.items():
        yield f"  {name}: {format_values(other_levels)} against {reference!r}"
    yield from (f"  {note}" for note in summary.notes)


def _describe_model(model: Model, design: Design) -> Iterator[str]:
    """Yield lines on the model's method, terms, random effects, components and priors."""
    spec, layout = model.spec, model.layout
    yield f"  {spec.method}, {spec.link} link, {layout.free_parameter_count:,} free parameters"
    fixed_terms = np.array(model.terms)[model.in_formula.any(axis=0)].tolist()
    yield f"  terms: {format_values(fixed_terms, _MAX_LISTED_TERMS)}"
    if spec.offsets:
        yield f"  offset: {' + '.join(spec.offsets)}"
    for term, grouping in zip(model.random_terms, model.encoder.groupings, strict=True):
        names = format_values(term.effect_names, _MAX_LISTED_TERMS)
        within = f" within {format_values(grouping.within)}" if grouping.within else ""
        levels = f"{len(term.levels):,} groups of {term.factor!r}{within}"
        correlated = ", correlated" if term.pair_names else ""
        yield f"  varying between {levels}: {names}{correlated}"
    if len(model.group_terms) > 1:
        yield f"  explained by: {format_values(model.group_terms[1:], _MAX_LISTED_TERMS)}"
    if spec.membership:
        yield (
            f"  components {format_values(model.components)}, "
            f"membership {describe_membership_unit(spec)}"
            f", known for {(design.label >= 0).sum():,} of {len(design):,} rows"
        )
    if model.priors:
        yield f"  priors: {model.priors}"
    if len(aliased_names := layout.build_table().index[find_aliased_parameters(model, design)]):
        yield f"  collinear or constant, so set by the prior: {format_values(aliased_names)}"
