"""claims.csv: a publication's claims and our remarks, each with our figure and its basis."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pandas as pd

REPRODUCED = "reproduced"
NOT_REPRODUCED = "not reproduced"
NEEDS_REAL_DATA = "cannot be tested without the real data"
BY_CONSTRUCTION = "holds by construction"
OUR_REMARK = "our own remark"  # the authors made no such claim, so there is nothing to judge
NOT_JUDGED = "not judged: a fit failed"

# What a row rests on.
ARITHMETIC, SIMULATION, REAL_DATA = "arithmetic", "simulation", "real data"
COLUMNS = ["claim", "published", "ours", "verdict", "basis", "reading"]


@dataclass(frozen=True)
class Claim:
    claim: str
    published: str
    ours: str
    verdict: str
    basis: str = REAL_DATA
    reading: str = ""  # of a design that the publication leaves open


def format_verdict(holds: object, testable: bool = True) -> str:
    """Return the verdict on a claim that `holds` or not, if it is `testable` on these data."""
    if not testable:
        return NEEDS_REAL_DATA
    return REPRODUCED if holds else NOT_REPRODUCED


def build_claims_table(claims: Iterable[Claim]) -> pd.DataFrame:
    """Return claims.csv, with one row for each claim."""
    return pd.DataFrame(map(asdict, claims), columns=COLUMNS)
