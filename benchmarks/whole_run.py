"""Wall seconds from a CSV to estimates, diagnostics and LOO, with warm caches and two cores.

Each tool runs as a user would run it. The peer's run gives less ESS than ours and is not charged
for making that up. The first seed fills each tool's caches, which the median of three leaves out.
"""

import json
import subprocess
import sys
import time

import pandas as pd

from benchmarks.common import Measurement, run_peer
from benchmarks.sampling import (
    APPLICANT,
    DISTRICT,
    HIBERMIMO,
    build_bidikmisi_tables,
    load_applicants,
)

MEASURE = "wall seconds"
CASES = {"whole-run": ["PyMC script"]}
OURS = ("hibermimo run", "hibermimo.fit")
COLUMNS = {"outcome": "accepted", "group": "district"}
SCRIPT = """
import hibermimo, pandas as pd
fit = hibermimo.fit(pd.read_csv("rows.csv"), seed={seed}, cores=2, **{keys})
fit.estimates.to_csv("estimates.csv"), fit.diagnostics.to_csv("diagnostics.csv")
hibermimo.compare(fit, labels="given").to_csv("comparison.csv")
"""
# Many Pareto k are high in this model, so LOO differs between runs by a few points.
LOO_ERROR = 2.0


def measure_case(case, tool, seed, work_directory):
    """Return the wall time of one tool, and its elpd."""
    load_applicants(build_bidikmisi_tables).to_csv(work_directory / "rows.csv", index=False)
    estimates, start_time = work_directory / "estimates.csv", time.perf_counter()
    if tool == "PyMC script":
        output = run_peer(
            "pymc_script.py", work_directory / "rows.csv", estimates, seed, APPLICANT, DISTRICT
        )
        elpd = float(output.split()[-1])
    else:
        arguments = ["-c", SCRIPT.format(seed=seed, keys=HIBERMIMO | COLUMNS)]
        if tool == "hibermimo run":
            study = {"seed": seed, "data": COLUMNS | {"rows": "rows.csv"}}
            study |= {"models": {"m": HIBERMIMO}, "compare": {"labels": "given"}}
            (work_directory / "study.yaml").write_text(json.dumps(study))
            arguments = [
                "-m",
                "hibermimo",
                "run",
                "study.yaml",
                "--no-paper",
                "--cores=2",
                "--out=.",
            ]
            estimates = work_directory / "models" / "m" / "estimates.csv"
        subprocess.run(
            [sys.executable, *arguments], cwd=work_directory, check=True, capture_output=True
        )
        elpd = pd.read_csv(work_directory / "comparison.csv")["elpd_loo"].item()
    seconds = time.perf_counter() - start_time
    print(f"{tool}: smallest bulk ESS {pd.read_csv(estimates)['ess_bulk'].min():.0f}")
    return Measurement(1 / seconds, seconds, [elpd], [LOO_ERROR])
