"""Load a fit with the publication's kind of interval."""

from dataclasses import replace
from pathlib import Path

from hibermimo.api.facade import Fit
from hibermimo.fitting.estimates import convert_intervals


def load_with_hpd_intervals(directory: Path) -> Fit:
    """Return the fit in `directory`, with HPD intervals in its `estimates`."""
    fit = Fit.load(directory)
    return replace(fit, result=convert_intervals(fit.result, "hpd"))
