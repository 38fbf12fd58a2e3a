"""`hibermimo.compare`: check that fits are comparable, then score and rank them as a study does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.store import StoredAnswers
from hibermimo.api.answer_source import require_answers
from hibermimo.api.facade import Fit
from hibermimo.api.functions import ComputeOptions, parse_compute_options
from hibermimo.arrays import Floats, Ints
from hibermimo.comparison.bootstrap import BootstrapTest
from hibermimo.comparison.folds import (
    DEFAULT_FOLD_COUNT,
    assign_folds,
    check_folds,
    explain_required_folds,
    score_held_out_rows,
)
from hibermimo.comparison.run import compare_models
from hibermimo.comparison.table import drop_inapplicable_columns
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.fitting.column_sketch import ColumnSketch
from hibermimo.model.structure import Model
from hibermimo.study.latent_classes import (
    BOOTSTRAP_SURVEY_MESSAGE,
    NO_BOOTSTRAP_PAIRS_MESSAGE,
    find_bootstrap_pairs,
)
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.schema import CompareSpec, resolve_comparison_unit
from hibermimo.study.section import ComparisonUnit

_ADD_FOLDS = f"Add folds={DEFAULT_FOLD_COUNT}."


def compare(
    # A mapping's keys may be of any type, such as the numbers of components.
    *fits: Fit | Mapping[Any, Fit] | Sequence[Fit],
    unit: ComparisonUnit | None = None,
    labels: Literal["summed", "given"] = "summed",
    folds: int = 0,
    bootstrap: int = 0,
    seed: int = 1,
    cores: int | None = None,
) -> pd.DataFrame:
    """Rank fits of the same rows, and return the columns of comparison.csv that apply.

    Args:
        fits: a mapping from names to fits, or fits, which are then numbered.
        unit: what is left out. By default the group if a model has membership per group or
            was saved with scores of groups, and otherwise the row.
        labels: "given" scores p(y | x, label), for a label that is known before the outcome.
        folds: 2 or more adds cross-validation, which refits each model once for each fold.
        bootstrap: the number of replicates that test each `ml` mixture against the model with
            one component fewer.
        seed: of the folds, the replicates and their fits.
        cores: by default, all that this process may use.
    """
    named_fits, options = _index_fits_by_name(fits), parse_compute_options(seed, cores)
    settings = _parse_settings(named_fits, unit, labels=labels, folds=folds, bootstrap=bootstrap)
    _check_same_data(named_fits, settings.unit)
    scorer = _FitScorer(named_fits, settings, options)
    scorer.check_settings()
    records = {name: fit.record for name, fit in named_fits.items()}
    return drop_inapplicable_columns(compare_models(scorer.models, records, settings, scorer))


@dataclass(frozen=True)
class _FitScorer:
    """The `ScoreSource` that computes in this process what a study's jobs would."""

    fits: Mapping[str, Fit]
    settings: CompareSpec
    options: ComputeOptions

    def check_settings(self) -> None:
        """Raise `InputError` if folds are required and absent, or folds or bootstrap cannot run."""
        settings = self.settings
        if settings.folds:
            encoded_models = self._require_designs(self.fits, "folds need")
            check_folds(encoded_models, settings, settings.folds, self.options.seed)
        elif reason := explain_required_folds(self.models, self._designs, settings):
            raise InputError(f"{reason}. {_ADD_FOLDS}")
        if settings.bootstrap:
            if not self._null_names:
                raise InputError(NO_BOOTSTRAP_PAIRS_MESSAGE)
            if any(model.encoder.survey for model in self.models.values()):
                raise InputError(BOOTSTRAP_SURVEY_MESSAGE)
            tested_names = [*self._null_names, *self._null_names.values()]
            self._require_designs(tested_names, "the bootstrap needs")

    def get_pointwise_scores(self, name: str) -> pd.DataFrame:
        """Return the WAIC and LOO terms of fit `name`, for each unit."""
        scores = require_answers(self.fits[name].answer_source).get_scores(self.settings)
        # A loaded fit has no design, so only its saved scores show that it needs folds.
        if scores["elpd_loo"].isna().any() and not self.settings.folds:
            raise InputError(f"whole groups of {name!r} can be scored only by folds. {_ADD_FOLDS}")
        return scores

    def get_fold_scores(self, name: str, fold: int) -> pd.DataFrame:
        """Refit model `name` without the rows of `fold`, and score those rows."""
        model, design, is_held_out = self.models[name], self._designs[name], self._row_folds == fold
        seed, cores = self.options.seed, self.options.cores
        return score_held_out_rows(model, design, is_held_out, self.settings, seed, cores, name)

    def get_bootstrap_statistics(self, name: str, batch: int) -> Floats:
        """Simulate one batch of likelihood ratio statistics under the null model of `name`."""
        null_name = self._null_names[name]
        null, alternative = ((self.models[key], self._designs[key]) for key in (null_name, name))
        null_maximum = self.fits[null_name].result.maximum
        assert null_maximum is not None
        test = BootstrapTest(null, alternative, null_maximum, self.options.seed)
        return test.simulate_statistics(self.settings.batches[batch])

    def get_column_sketch(self, name: str, dimension_count: int) -> ColumnSketch | None:
        """Sketch the columns of fit `name`. A loaded fit has the sketch that it was saved with."""
        fit = self.fits[name]
        if name in self._designs:
            return ColumnSketch.from_fit(fit.result, self._designs[name], dimension_count)
        return require_answers(fit.answer_source).fingerprint.sketch

    @cached_property
    def models(self) -> dict[str, Model]:
        return {name: fit.model for name, fit in self.fits.items()}

    @cached_property
    def _designs(self) -> dict[str, Design]:
        """The fitted rows of each fit that has them. A loaded fit has not."""
        return {
            name: fit.answer_source.rows.design
            for name, fit in self.fits.items()
            if isinstance(fit.answer_source, AnswerContext)
        }

    @cached_property
    def _null_names(self) -> dict[str, str]:
        """From each model that the bootstrap tests to the one with one component fewer."""
        return find_bootstrap_pairs({name: model.spec for name, model in self.models.items()})

    @cached_property
    def _row_folds(self) -> Ints:
        """Each row's fold, the same for every fit."""
        # Folds depend on the groups, which a fit may lack, so the fit with most groups sets them.
        design = max(self._designs.values(), key=lambda design: design.group.max())
        return assign_folds(design, self.settings.unit, self.settings.folds, self.options.seed)

    def _require_designs(
        self, names: Iterable[str], subject: str
    ) -> dict[str, tuple[Model, Design]]:
        """Return the named fits' models and designs, or raise an error that starts `subject`."""
        encoded_models = {}
        for name in names:
            if name not in self._designs:
                raise InputError(f"{subject} the rows, and {name!r} was loaded. Fit it again.")
            encoded_models[name] = (self.models[name], self._designs[name])
        return encoded_models


def _index_fits_by_name(arguments: Sequence[object]) -> dict[str, Fit]:
    """Return the positional arguments of `compare` by name, numbering the fits that have none."""
    fits: Mapping[object, object] | Sequence[object] = arguments
    if len(arguments) == 1 and isinstance(arguments[0], Mapping | Sequence):
        fits = arguments[0]
    if not isinstance(fits, Mapping):
        fits = {f"model {number}": fit for number, fit in enumerate(fits, start=1)}
    if not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('give fits to compare, such as compare({"plain": a, "multilevel": b}).')
    return {str(name): fit for name, fit in fits.items() if isinstance(fit, Fit)}


def _parse_settings(
    fits: Mapping[str, Fit], unit: ComparisonUnit | None, **keys: object
) -> CompareSpec:
    """Validate `keys` as a study's `compare`, and choose the unit if `unit` is None."""
    sources = [fit.answer_source for fit in fits.values()]
    if any(isinstance(source, StoredAnswers) and source.unit == "group" for source in sources):
        unit = unit or "group"
    with translate_validation_errors(CompareSpec):
        settings = CompareSpec.model_validate(keys | ({"unit": unit} if unit else {}))
    specs = [fit.model.spec for fit in fits.values()]
    try:
        settings = resolve_comparison_unit(settings, specs)
    except ValueError as error:
        raise InputError(str(error)) from None
    if settings.labels == "given" and not any(spec.label_column for spec in specs):
        raise InputError('labels="given" needs a fit with membership.known.')
    return settings


def _check_same_data(fits: Mapping[str, Fit], unit: ComparisonUnit) -> None:
    """Raise `InputError` unless the fits have the same rows, order, sampling design and units."""
    fingerprints = {
        name: require_answers(fit.answer_source).fingerprint for name, fit in fits.items()
    }
    first_name, first_fit = next(iter(fits.items()))
    for name, fit in fits.items():
        fingerprint = fingerprints[name]
        if not fingerprint.has_same_rows(fingerprints[first_name]):
            raise InputError(
                f"{first_name!r} and {name!r} were not fitted to the same rows and outcomes "
                f"({first_fit.record.rows:,} and {fit.record.rows:,} rows). Drop the rows with "
                "missing values first, and give every fit that frame and the same event."
            )
        for other_name, other in fingerprints.items():
            if fingerprint.is_reordering_of(other):
                raise InputError(
                    f"{name!r} and {other_name!r} were fitted to the same rows in another order, "
                    "so their scores cannot be paired. Give every fit the same frame."
                )
        has_same_groups = (
            fit.record.groups and fingerprint.groups == fingerprints[first_name].groups
        )
        if unit == "group" and not has_same_groups:
            raise InputError(
                f"comparing whole groups needs the same groups in every fit, and {name!r} has "
                "none or others. Fit it with the same `group`."
            )
    if any(fit.model.encoder.survey != first_fit.model.encoder.survey for fit in fits.values()):
        raise InputError("give every fit the same weights, clusters and strata.")
