"""CPU seconds for Karras et al.'s 50 iterations, with the same proposal and sample sizes."""

import time

import numpy as np

from benchmarks.common import Measurement
from benchmarks.peers import numpy_mcem
from hibermimo.engines.mcem.iteration import DEFAULT_SAMPLE_SIZES, build_sample_schedule
from hibermimo.examples.karras.batches import SAMPLES, build_published_model
from hibermimo.examples.karras.published import START
from hibermimo.examples.karras.tables import VISIT_COUNT, build_karras_tables
from hibermimo.fitting.point import monte_carlo_em

MEASURE = "CPU seconds"
# The first and last Monte Carlo sample: the default, and the smaller one of the 3,000 replicates.
SIZES = {"mcem": DEFAULT_SAMPLE_SIZES, "mcem-small": SAMPLES}
CASES = {name: ["numpy"] for name in SIZES}
RUN_COUNT = 12


def measure_case(case, tool, seed, work_directory):
    """Return one tool's mean CPU time for a run, and its mean estimates."""
    visits = build_karras_tables()["visits.csv"]
    model, design = build_published_model(visits, common=False, samples=SIZES[case])
    *x, y = visits[["x1", "x2", "y"]].to_numpy().T.reshape(3, -1, VISIT_COUNT)

    def run_em(run_seed):
        if tool == "numpy":
            sizes, rng = (
                build_sample_schedule(model.spec.optimiser),
                np.random.default_rng(run_seed),
            )
            return numpy_mcem.run_monte_carlo_em(np.array(x), y, START, sizes, rng)
        estimate = monte_carlo_em(model, design, run_seed).parameters
        return [*estimate.beta[0].sum(axis=1), *estimate.sigma.ravel(), estimate.weight[0, 0]]

    run_em(0)
    start_time = time.process_time()
    estimates = np.array([run_em(seed * RUN_COUNT + run_seed) for run_seed in range(RUN_COUNT)])
    seconds = (time.process_time() - start_time) / RUN_COUNT
    errors = estimates.std(axis=0, ddof=1) / np.sqrt(RUN_COUNT)
    return Measurement(1 / seconds, seconds, list(estimates.mean(axis=0)), list(errors))
