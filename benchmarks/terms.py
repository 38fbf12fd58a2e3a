"""CPU seconds to estimates and standard errors: the exact likelihood against Laplace's."""

import time

import datasets

import hibermimo
from benchmarks.common import Measurement, run_peer

MEASURE = "CPU seconds"
APPROXIMATE = True  # so the table says how far off each peer is, in our standard errors
# name: (table, fixed terms, random terms)
PROBLEMS = {
    "ml-one-factor": (
        "verbagg",
        "scold + shout + self_blame + mode_do + anger5 + male",
        "(1 | id)",
    ),
    "ml-one-factor-large": ("insteval", "service + student_age + lecture_age", "(1 | lecturer)"),
    "ml-correlated": ("contraception", "age10 + urban + child", "(1 + urban | district)"),
    "ml-nested": ("guimmun", "kid2p + mom_schooled + rural + pcind81", "(1 | comm/mom)"),
    "ml-nested-wide": (
        "guprenat",
        "indigenous + mom_schooled + pcind81 + ssdist100",
        "(1 | cluster/mom)",
    ),
}
# GPBoost has no correlated effects.
CASES = {name: ["glmer", "glmmTMB", *["GPBoost"] * (name != "ml-correlated")] for name in PROBLEMS}


def measure_case(case, tool, seed, work_directory):
    """Return the CPU time of one tool, and its coefficients."""
    table, fixed, random = PROBLEMS[case]
    frame, file = datasets.load_dataset(table), work_directory / "table.csv"
    if tool != "hibermimo":
        frame.to_csv(file, index=False)
        if tool == "GPBoost":
            output = run_peer("gpboost_model.py", file, fixed, random.strip("(1|) "))
        else:
            output = run_peer("laplace.R", tool, file, f"{fixed} + {random}")
        seconds, *coefficients = map(float, output.split("\n")[-1].split())
        return Measurement(1 / seconds, seconds, coefficients, [0] * len(coefficients))
    for _ in range(2):  # the first loads the kernels
        start_time = time.process_time()
        fit = hibermimo.fit(
            frame, outcome="y", predictors=f"{fixed} + {random}", method="ml", seed=seed
        )
    seconds = time.process_time() - start_time
    assert fit.status == "ok"
    rows = fit.estimates.query("parameter == 'beta'").drop_duplicates("term")
    return Measurement(1 / seconds, seconds, rows["estimate"].tolist(), rows["sd"].tolist())
