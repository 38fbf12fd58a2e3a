"""CPU seconds to the same optimum. Ours is a whole fit, with standard errors and tables."""

import time

import datasets
import pandas as pd
from simulation import build_test_model

from benchmarks.common import Measurement, run_peer
from hibermimo.fitting.fit import fit_model

MEASURE = "CPU seconds"
STARTS = 50
TABLES = {
    "contraception": ("district", "age10 + I(age10^2) + urban + child"),
    "guimmun": ("comm", "kid2p + mom_schooled + rural + pcind81"),
    "verbagg": ("id", "scold + shout + self_blame + mode_do"),
    "toenail": ("id", "treated * time"),
    "betablocker": ("id", "treated"),
}
# name: (table, components, random intercept, peer, the published or R's best log-likelihood)
PROBLEMS = {
    "ml-contraception": ("contraception", 1, True, "glmer", -1186.45828),
    "ml-guimmun": ("guimmun", 1, True, "glmer", None),
    "ml-verbagg": ("verbagg", 1, True, "glmer", -4116.61312),
    "ml-toenail": ("toenail", 1, True, "glmer", -625.39752),
    "ml-verbagg-2": ("verbagg", 2, False, "flexmix", -4226.18487),
    "ml-betablocker-2": ("betablocker", 2, False, "flexmix", -181.33082),
    "ml-betablocker-3": ("betablocker", 3, False, "flexmix", -159.36052),
    "ml-betablocker-4": ("betablocker", 4, False, "flexmix", -155.75390),
    "ml-toenail-2": ("toenail", 2, True, None, -545.90101),
}
CASES = {name: [problem[3]] if problem[3] else [] for name, problem in PROBLEMS.items()}
# With 25 nodes glmer is 0.018 off on toenail, and flexmix stops at a relative change of 1e-6.
PEER_TOLERANCE = 0.01


def measure_case(case, tool, seed, work_directory):
    """Return the CPU time of one tool, and its maximised log-likelihood."""
    table, components, has_intercepts, _, expected = PROBLEMS[case]
    (group, predictors), file = TABLES[table], work_directory / "table.csv"
    if table in datasets.DATASET_SOURCES:
        datasets.load_dataset(table).to_csv(file, index=False)
    else:
        run_peer("tables.R", table, file)
    if tool != "hibermimo":
        output = run_peer("maximum.R", tool, file, group, predictors, components, STARTS, seed)
        seconds, value = map(float, output.split())
        return Measurement(1 / seconds, seconds, [value], [PEER_TOLERANCE])

    keys = {"group": group, "predictors": predictors, "method": "ml", "components": components}
    keys |= {"varying": "intercept"} if has_intercepts else {}
    keys |= {"membership": {"per": "group"}} if components > 1 else {}
    keys |= {"trials": "n", "shared": ["treated"]} if table == "betablocker" else {}
    frame = pd.read_csv(file)
    fit_model(*build_test_model(frame, **keys), seed, cores=1)
    start_time = time.process_time()
    record = fit_model(*build_test_model(frame, **keys), seed, cores=1).record
    seconds = time.process_time() - start_time
    assert record.starts == (STARTS if components > 1 else 1)
    assert expected is None or record.log_likelihood > expected - 1e-4, record.log_likelihood
    return Measurement(1 / seconds, seconds, [record.log_likelihood], [0])
