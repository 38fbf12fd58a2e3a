"""`Fit`, the documented interface to a `FitResult` and its answers."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from hibermimo.answers.answer import Answer
from hibermimo.answers.questions import parse_question
from hibermimo.answers.registry import ANSWER_TABLES
from hibermimo.answers.tables import build_table
from hibermimo.api import display, queries
from hibermimo.api.answer_source import (
    AnswerSource,
    collect_answer_files,
    read_stored_answers,
    require_answers,
    restore_id_types,
)
from hibermimo.api.export import export_to_arviz
from hibermimo.arrays import Floats
from hibermimo.fitting.record import FitRecord, FitStatus
from hibermimo.fitting.result import FitResult
from hibermimo.fitting.storage import load_result, save_result
from hibermimo.fitting.warnings import FitWarning
from hibermimo.model.structure import Model
from hibermimo.readers.formats import read_frame

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A fitted model.

    Each answer table, such as `effects`, is an attribute: a pandas DataFrame that is computed on
    first use.
    """

    result: FitResult
    answer_source: AnswerSource = None

    if TYPE_CHECKING:
        # The answer tables, which `_define_answer_tables` adds from their registry.
        def __getattr__(self, name: str) -> pd.DataFrame: ...

    @property
    def model(self) -> Model:
        """The model's settings, terms, levels and priors."""
        return self.result.model

    @property
    def record(self) -> FitRecord:
        """The fields of fit.json."""
        return self.result.record

    @property
    def status(self) -> FitStatus:
        """`ok`, `unidentified` or `failed`."""
        return self.result.status

    @property
    def warnings(self) -> list[FitWarning]:
        """A record for each check that the fit missed. `record.reasons` has their text."""
        return self.result.warnings

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter's estimate, standard deviation and interval."""
        return restore_id_types(self.result.estimates, self.model, self.answer_source)

    @cached_property
    def membership(self) -> pd.DataFrame:
        """Each fitted unit's probability of each component."""
        return restore_id_types(self.result.membership, self.model, self.answer_source)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The diagnostics of the chains, or for a likelihood fit those of its search."""
        return self.result.diagnostics

    @property
    def path(self) -> pd.DataFrame | None:
        """The estimates by iteration under `mcem`, and otherwise None."""
        return self.result.path

    @property
    def draws(self) -> Floats:
        """The draws by (chain, draw, parameter), in the order of `estimates`."""
        return self.result.draw_array

    @property
    def posterior(self) -> "xr.DataTree":
        """The draws in ArviZ's layout, with the user's labels as coordinates.

        A likelihood fit has no posterior. Its groups are `normal_approximation`, `maximum` and,
        with random effects, `nodes`.
        """
        return self.result.posterior

    @property
    def sample_stats(self) -> dict[str, Floats]:
        """The sampler's statistics, each by (chain, draw)."""
        return self.result.sample_stats

    def answers(self) -> dict[str, pd.DataFrame]:
        """Return all the answer tables by name."""
        return {name: self._copy_answer_table(name) for name in ANSWER_TABLES}

    def effect(
        self,
        predictor: str,
        values: Sequence[object] | None = None,
        step: float | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        data: pd.DataFrame | None = None,
        weights: str | None = None,
    ) -> Answer:
        """Return the average change in probability, in percentage points.

        `values=(a, b)` contrasts b with a in every row, and `step=1` adds 1 to every row. With
        neither, each level is contrasted with the reference, or the upper quartile with the lower.
        The predictor "component" gives the adjusted difference between a mixture's classes.
        The other arguments are those of `average`.
        """
        question = parse_question(
            predictor=predictor or "", values=values, step=step, by=by, at=at, weights=weights
        )
        return queries.ask_question(self.result, self.answer_source, question, data)

    def average(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        data: pd.DataFrame | None = None,
        weights: str | None = None,
    ) -> Answer:
        """Return the mean probability of the event.

        Args:
            by: columns, or "component", that divide the rows into subgroups.
            at: for each column, one or several values that it is set to in every row.
            data: rows to average over, instead of the fitted ones.
            weights: the column with each row's weight.
        """
        question = parse_question(by=by, at=at, weights=weights)
        return queries.ask_question(self.result, self.answer_source, question, data)

    def predict(self, frame: pd.DataFrame, given: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return `probability`, `lower` and `upper` for each row, in fitted and new groups alike.

        `given` has rows with the outcomes observed so far. Its groups are predicted from those
        alone.
        """
        encoder = self.model.encoder
        table = encoder.convert_sheet(read_frame(frame, encoder.read_request))
        predictions = queries.predict_table(self.result, self.answer_source, table, given)
        return predictions.set_axis(frame.index)

    def classify(self, frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return each group's probability of each class, from its rows and outcomes in `frame`.

        Without `frame`, the groups are the fitted ones. `modal` marks the most probable class.
        With membership per row, the units are rows, numbered from 1.
        """
        return queries.classify_units(self.result, self.answer_source, frame)

    def profile(self, frame: pd.DataFrame, columns: str | Sequence[str]) -> pd.DataFrame:
        """Return each class's mean or shares of `columns`, corrected for misclassification.

        `frame` has one row or more for each fitted group. With wide data or membership per row,
        it is the frame that was fitted.
        """
        names = np.atleast_1d(columns).tolist()
        return queries.profile_classes(self.result, self.answer_source, frame, names)

    def simulate(
        self,
        frame: pd.DataFrame | None = None,
        draws: int = 1,
        new_groups: bool = False,
        seed: int = 1,
    ) -> pd.DataFrame:
        """Return each row's simulated events, with a column for each data set.

        Args:
            frame: the rows, by default the fitted ones. A group that was not fitted gets new
                effects in each data set.
            draws: the number of data sets. Each uses a different draw of the parameters.
            new_groups: whether the fitted groups get new effects and classes too.
            seed: of the random number generator.
        """
        options = queries.parse_simulation_options(draws=draws, seed=seed, new_groups=new_groups)
        return queries.simulate_outcomes(self.result, self.answer_source, frame, options)

    def plot(
        self, kind: str = "effects", predictors: Sequence[str] | str = (), **text: object
    ) -> "Figure":
        """Return one of the paper's figures: effects, probabilities, trajectories, checks, chains.

        `predictors` selects among those of the first three. `labels=` and `nouns=` are as under
        `text` in a study file.
        """
        from hibermimo.api.figures import plot_fit  # matplotlib is slow to import

        return plot_fit(self, kind, predictors, text)

    def to_arviz(
        self, frame: pd.DataFrame | None = None, draws: int | None = None, seed: int = 1
    ) -> "xr.DataTree":
        """Return `posterior` with the log-likelihood, log prior, observed and simulated outcomes.

        Args:
            frame: the fitted rows, which a loaded fit needs.
            draws: the number of each chain's draws to keep. By default, all.
            seed: of the simulated outcomes.
        """
        options = queries.parse_simulation_options(draws=draws, seed=seed)
        return export_to_arviz(self.result, self.answer_source, frame, options)

    def save(self, folder: Path | str, diagnostics: bool = True, answers: bool = True) -> None:
        """Write a model's directory, as a study does. `hibermimo.load` opens it at any path."""
        answer_files = collect_answer_files(self.answer_source if answers else None)
        save_result(self.result, Path(folder), diagnostics, answer_files)

    @classmethod
    def load(cls, folder: Path | str, answers: bool = True) -> Self:
        """Read a model's directory, and unless `answers` is false, its answers and scores."""
        directory = Path(folder)
        result = load_result(directory)
        return cls(result, read_stored_answers(directory, result) if answers else None)

    def __repr__(self) -> str:
        return display.format_text(self.result, self.answer_source)

    def _repr_html_(self) -> str:
        return display.format_html(self.result, self.answer_source)

    def _copy_answer_table(self, name: str) -> pd.DataFrame:
        """Return a table with the user's id types. A failed fit's is empty, saved or not."""
        if self.status == "failed":
            return build_table(name, [])
        # A copy, so that the user's edits do not reach a later `save`.
        table = require_answers(self.answer_source).get_table(name).copy()
        return restore_id_types(table, self.model, self.answer_source)


def _build_table_property(name: str) -> cached_property[pd.DataFrame]:
    """Return the attribute of `Fit` for one answer table, with the registry's description."""

    def get_table(fit: Fit) -> pd.DataFrame:
        if fit.status == "failed":
            log.warning("This fit failed, so it has no %s.", name.replace("_", " "))
        return fit._copy_answer_table(name)

    get_table.__doc__ = ANSWER_TABLES[name].description
    attribute = cached_property(get_table)
    attribute.__set_name__(Fit, name)
    return attribute


def _define_answer_tables() -> None:
    """Give `Fit` an attribute for each registered table, which `dir` and `help` then list."""
    for name in ANSWER_TABLES:
        if hasattr(Fit, name):
            raise TypeError(f"the answer table {name!r} would replace Fit.{name}. Rename it.")
        setattr(Fit, name, _build_table_property(name))


_define_answer_tables()
