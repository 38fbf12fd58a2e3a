"""Check whether a sampler's chains, or a search for the maximum, converged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.diagnostics.table import compute_convergence
from hibermimo.engines.ml.search import Maximum
from hibermimo.engines.results import EmSummary
from hibermimo.fitting.relabel import select_probe_rows
from hibermimo.fitting.warnings import FitWarning, WarningCode
from hibermimo.likelihood.probabilities import compute_probabilities
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.study.models import Sampler

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.001
MAX_TREE_DEPTH = 10  # Stan's default
MAX_SATURATED_SHARE = 0.01  # of transitions at `MAX_TREE_DEPTH`
MIN_EBFMI = 0.3
_MIN_SECOND_MODE_GAP = 2.0  # in log-likelihood
# How far mcem's log-likelihood is below the maximum: the gap that is reported, and the gap at the
# limit of a 95% likelihood ratio interval.
_REPORTED_EM_GAP, _MAX_EM_GAP = 0.1, 1.92


@dataclass(frozen=True)
class ChainConvergence:
    """The diagnostics that longer chains or smaller steps can improve."""

    # `rhat`, `ess_bulk` and `ess_tail`. The index has a parameter's name, a row number for that
    # row's probability, or None for the log-likelihood.
    table: pd.DataFrame
    divergence_count: int
    transition_count: int

    @property
    def mixing_warnings(self) -> list[FitWarning]:
        """A warning for the worst R-hat, bulk ESS and tail ESS, if it is beyond its threshold."""
        warnings = []
        rhat = self.table["rhat"].fillna(np.inf)
        if rhat.max() > MAX_RHAT:
            warnings.append(_build_warning(WarningCode.HIGH_RHAT, rhat, rhat.argmax(), MAX_RHAT))
        codes = {"ess_bulk": WarningCode.LOW_BULK_ESS, "ess_tail": WarningCode.LOW_TAIL_ESS}
        for column, code in codes.items():
            ess = self.table[column]
            if ess.min() < MIN_ESS:
                warnings.append(_build_warning(code, ess, ess.argmin(), MIN_ESS))
        return warnings

    @property
    def warnings(self) -> list[FitWarning]:
        """`mixing_warnings`, and one more if any transition diverged."""
        if not self.divergence_count:
            return self.mixing_warnings
        threshold = MAX_DIVERGENT_SHARE * self.transition_count
        divergences = FitWarning(
            code=WarningCode.DIVERGENCES,
            severity="failed" if self.divergence_count > threshold else "caution",
            value=self.divergence_count,
            threshold=threshold,
            count=self.transition_count,
        )
        return [*self.mixing_warnings, divergences]

    def escalate_sampler_settings(self, settings: Sampler) -> Sampler:
        """Double the warm-up, shrink the steps for divergences, and add draws for poor mixing."""
        changes: dict[str, float] = {"warmup": 2 * settings.warmup}
        if self.divergence_count:
            changes["adapt_delta"] = round(1 - (1 - settings.adapt_delta) / 5, 9)
        if self.mixing_warnings:
            ess = self.table[["ess_bulk", "ess_tail"]].to_numpy()
            changes["draws"] = settings.draws * (4 if np.any(ess < MIN_ESS / 2) else 2)
        return settings.model_copy(update=changes)


def _build_warning(
    code: WarningCode, statistic: pd.Series, index: int | np.integer, threshold: float
) -> FitWarning:
    """Return a failure for the entry at `index` in a column of `ChainConvergence.table`."""
    subject = statistic.index[int(index)]
    return FitWarning(
        code=code,
        severity="failed",
        parameter=subject if isinstance(subject, str) else None,
        row=subject if isinstance(subject, int) else None,
        value=statistic.iloc[int(index)],
        threshold=threshold,
    )


@dataclass(frozen=True)
class SamplerDiagnostics:
    """Signs of inefficient exploration, which more draws would not remove."""

    statistics: dict[str, Floats]  # by (chain, draw)

    @property
    def max_depth_count(self) -> int | None:
        """The number of transitions at the maximum tree depth, or None if there is no tree."""
        depth = self.statistics.get("tree_depth")
        return None if depth is None else int((depth >= MAX_TREE_DEPTH).sum())

    @property
    def ebfmi(self) -> float:
        """The worst chain's energy Bayesian fraction of missing information (Betancourt 2016)."""
        energy = self.statistics["energy"]
        return float(((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min())

    @property
    def warnings(self) -> list[FitWarning]:
        """A caution for saturated trees, and one for a low E-BFMI."""
        warnings, transition_count = [], self.statistics["energy"].size
        if (self.max_depth_count or 0) > MAX_SATURATED_SHARE * transition_count:
            warnings.append(
                FitWarning(
                    code=WarningCode.MAX_TREE_DEPTH,
                    severity="caution",
                    value=self.max_depth_count,
                    threshold=MAX_SATURATED_SHARE * transition_count,
                    count=transition_count,
                )
            )
        if self.ebfmi < MIN_EBFMI:
            warnings.append(
                FitWarning(
                    code=WarningCode.LOW_EBFMI,
                    severity="caution",
                    value=self.ebfmi,
                    threshold=MIN_EBFMI,
                )
            )
        return warnings


def compute_predictive_convergence(
    model: Model, sample: Parameters, design: Design, log_likelihood: Floats
) -> pd.DataFrame:
    """Return a `ChainConvergence.table` of the log-likelihood and some rows' probabilities.

    These converge even if the parameters are unidentified. `log_likelihood` is by (chain, draw).
    """
    rows = select_probe_rows(design)
    predicted = compute_probabilities(model, sample, rows)[0].T.reshape(*log_likelihood.shape, -1)
    table = compute_convergence(np.dstack([log_likelihood, predicted]))
    return table.set_axis(pd.Index([None, *rows.row.tolist()], dtype=object))


def count_agreeing_chains(log_likelihood: Floats) -> int:
    """Count the chains whose mean of `log_likelihood` is within one sd of the highest chain's."""
    means = log_likelihood.mean(axis=1)
    return int((means >= means.max() - log_likelihood[means.argmax()].std()).sum())


def check_search(search: Maximum, second_mode_code: WarningCode) -> list[FitWarning]:
    """Warn if only one start reached the highest maximum, or if another is nearly as high."""
    warnings, start_count = [], len(search.start_values)
    if start_count > 1 and search.agreeing_count == 1:
        warnings.append(
            FitWarning(
                code=WarningCode.UNREPLICATED_MAXIMUM,
                severity="caution",
                value=1,
                threshold=2,
                count=start_count,
            )
        )
    if search.second_mode_gap is not None and search.second_mode_gap < _MIN_SECOND_MODE_GAP:
        warnings.append(
            FitWarning(
                code=second_mode_code,
                severity="caution",
                value=search.second_mode_gap,
                threshold=_MIN_SECOND_MODE_GAP,
            )
        )
    return warnings


def check_em_convergence(em_summary: EmSummary, gap: float, identified: bool) -> list[FitWarning]:
    """Warn if Monte Carlo EM missed its stopping rule, or ended `gap` below the exact maximum.

    A fit with a fixed number of iterations, or an unidentified one, fails only at a wide gap.
    """
    if em_summary.met_stopping_rule and gap <= _REPORTED_EM_GAP:
        return []
    is_strict = em_summary.averaged_run_count > 1 and identified
    is_failure = gap > (_REPORTED_EM_GAP if is_strict else _MAX_EM_GAP)
    return [
        FitWarning(
            code=WarningCode.EM_BELOW_MAXIMUM
            if em_summary.met_stopping_rule
            else WarningCode.EM_NOT_CONVERGED,
            severity="failed" if is_failure else "caution",
            value=gap,
            threshold=_MAX_EM_GAP if is_failure and not is_strict else _REPORTED_EM_GAP,
            count=em_summary.iteration_count,
        )
    ]
