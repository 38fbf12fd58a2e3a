"""CPU seconds for the CODA suite on simulated autoregressive chains."""

import time

import numpy as np
from scipy.signal import lfilter

from benchmarks.common import Measurement, run_peer
from hibermimo import coda

MEASURE = "CPU seconds"
CASES = {"coda": ["R coda"]}
SHAPE = (3, 1500, 800)


def run_diagnostics(draws):
    """Run every CODA diagnostic, and return the effective sizes and Geweke's z-scores."""
    coda.gelman_rubin(draws)
    coda.gelman_rubin_multivariate(draws)
    coda.heidelberger_welch(draws)
    coda.raftery_lewis(draws)
    coda.hpd(draws)
    coda.autocorrelation(draws, range(51))
    return [*coda.effective_size(draws), *coda.geweke(draws)[0]]


def measure_case(case, tool, seed, work_directory):
    """Return the CPU time of one tool, and the statistics to compare."""
    draws = np.random.default_rng(seed).normal(size=SHAPE)
    for k, autocorrelation in enumerate(np.linspace(0, 0.9, SHAPE[2])):
        draws[..., k] = lfilter([1], [1, -autocorrelation], draws[..., k])
    if tool == "hibermimo":
        run_diagnostics(draws[..., :2])
        start_time = time.process_time()
        values = run_diagnostics(draws)
        seconds = time.process_time() - start_time
    else:
        draws.tofile(work_directory / "draws.bin")
        seconds, *values = map(
            float, run_peer("coda.R", work_directory / "draws.bin", *SHAPE).split()
        )
    return Measurement(1 / seconds, seconds, values, list(1e-8 * np.abs(values)))
