"""When Hibermimo wins: both models on simulated districts that differ by a set amount."""

from pathlib import Path

import numpy as np
import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.api.functions import fit
from hibermimo.arrays import Floats
from hibermimo.examples.scholarship.roles import BBMARM, HIBERMIMO
from hibermimo.examples.scholarship.tables import BUNDLED, simulate
from hibermimo.spreadsheets import write_csv
from hibermimo.study.priors import Priors
from hibermimo.study.schema import Study

STUDY_PRIORS, DEFAULT_PRIORS = "study", "default"  # the source of Hibermimo's priors
HELD_OUT_RATIO = 4  # new applicants for each one that is fitted


def write_batch(design: str, replicates: range, study: Study, path: Path) -> None:
    """A design such as `spread-25` gives the sd between districts, in hundredths."""
    spread = int(design.partition("-")[2]) / 100
    write_csv(path, pd.concat(compute_gains(study, spread, replicate) for replicate in replicates))


def compute_gains(
    study: Study, spread: float, replicate: int, rows: int = BUNDLED["bidikmisi"][0]
) -> pd.DataFrame:
    """Return Hibermimo's log score minus BBMARM's on new applicants, scaled to `rows` of them.

    WAIC is not used, since it is unreliable with so many coefficients for each district.
    """
    seed = int(np.random.default_rng([study.seed, replicate]).integers(2**31))
    simulated = simulate(rows * (1 + HELD_OUT_RATIO), BUNDLED["bidikmisi"][1], spread, seed)
    frame = simulated.applicants.merge(simulated.districts)
    is_fitted = np.arange(len(frame)) % (1 + HELD_OUT_RATIO) == 0

    def fit_named_model(name: str, priors: Priors | None = None) -> Fit:
        spec = study.models[name]
        keys = spec.model_dump(exclude_unset=True, exclude={"priors", "sampler"})
        keys |= {"outcome": study.data.outcome, "group": study.data.group}
        model_fit: Fit = fit(
            frame[is_fitted], priors=priors or spec.priors, seed=seed, cores=1, **keys
        )
        return model_fit

    bbmarm_fit, new_rows, results = fit_named_model(BBMARM), frame[~is_fitted], []
    bbmarm_scores = _compute_log_scores(bbmarm_fit, new_rows)
    for prior_source, priors in ((STUDY_PRIORS, None), (DEFAULT_PRIORS, Priors())):
        model_fit = fit_named_model(HIBERMIMO, priors)
        gain = _compute_log_scores(model_fit, new_rows) - bbmarm_scores
        results.append(
            {
                "spread": spread,
                "replicate": replicate,
                "priors": prior_source,
                "status": "failed" if "failed" in (model_fit.status, bbmarm_fit.status) else "ok",
                "gain": rows * gain.mean(),
                "se": rows * gain.std(ddof=1) / np.sqrt(len(gain)),
            }
        )
    return pd.DataFrame(results)


def _compute_log_scores(model_fit: Fit, frame: pd.DataFrame) -> Floats:
    """Return the log predictive probability of each row's outcome."""
    probability = model_fit.predict(frame)["probability"].to_numpy()
    return np.log(np.where(frame["accepted"] == "yes", probability, 1 - probability))
