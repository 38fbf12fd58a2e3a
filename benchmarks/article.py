"""Wall seconds from a table to an article in PDF, HTML and Word, for four multilevel models.

Both tools have two cores, and the first seed fills their caches. Only ours writes prose, model
checks and a supplement.
"""

import json
import subprocess
import sys
import time

import datasets
import pandas as pd

from benchmarks.common import Measurement, run_peer

MEASURE = "wall seconds"
APPROXIMATE = True  # glmer's are Laplace's
# name: (table, the four models)
PROBLEMS = {
    "article-small": (
        "contraception",
        [
            "urban + (1 | district)",
            "urban + age10 + child + (1 | district)",
            "urban + age10 + child + urban_share + (1 | district)",
            "urban + age10 + child + (1 + urban | district)",
        ],
    ),
    "article-large": (
        "insteval",
        [
            "service + (1 | lecturer)",
            "service + student_age + (1 | lecturer)",
            "service + lecture_age + (1 | lecturer)",
            "service + student_age + lecture_age + (1 | lecturer)",
        ],
    ),
}
CASES = {name: ["R script"] for name in PROBLEMS}


def measure_case(case, tool, seed, work_directory):
    """Return the wall time of one tool, and the last model's coefficients."""
    dataset_name, formulas = PROBLEMS[case]
    datasets.load_dataset(dataset_name).to_csv(work_directory / "rows.csv", index=False)
    start_time = time.perf_counter()
    if tool == "R script":
        values = list(map(float, run_peer("article.R", work_directory, *formulas).split()))
        seconds = time.perf_counter() - start_time
        return Measurement(1 / seconds, seconds, values, [0] * len(values))
    models = {
        f"m{k}": {"predictors": formula, "method": "ml"} for k, formula in enumerate(formulas)
    }
    study = {"seed": seed, "data": {"rows": "rows.csv", "outcome": "y"}, "models": models}
    (work_directory / "study.yaml").write_text(json.dumps(study))
    command = [sys.executable, "-m", "hibermimo", "run", "study.yaml", "--cores=2", "--out=out"]
    subprocess.run(command, cwd=work_directory, check=True, capture_output=True)
    seconds = time.perf_counter() - start_time
    estimates = pd.read_csv(work_directory / "out/models/m3/estimates.csv")
    rows = estimates.query("parameter == 'beta'").drop_duplicates("term")
    return Measurement(1 / seconds, seconds, rows["estimate"].tolist(), rows["sd"].tolist())
