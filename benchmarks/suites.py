"""The registry of cases, and one cached measurement."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks import (
    article,
    coda,
    latent_classes,
    maximum,
    monte_carlo_em,
    sampling,
    terms,
    whole_run,
)
from benchmarks.common import Measurement
from hibermimo.files import write_json

SUITES = {
    case: suite
    for suite in (
        sampling,
        maximum,
        terms,
        latent_classes,
        monte_carlo_em,
        coda,
        whole_run,
        article,
    )
    for case in suite.CASES
}


def get_our_tools(case: str) -> tuple[str, ...]:
    """Return the names of hibermimo's interfaces that a case measures."""
    return getattr(SUITES[case], "OURS", ("hibermimo",))


def get_measurement(directory: Path, case: str, tool: str, seed: int) -> Measurement:
    """Return one measurement, from its file in `directory` if it was already made."""
    file = directory / f"{case}.{tool}.{seed}.json"
    if not file.exists():
        with tempfile.TemporaryDirectory() as work_directory:
            result = SUITES[case].measure_case(case, tool, seed, Path(work_directory))
        write_json(file, asdict(result))
        print(f"{case}, {tool}, seed {seed}: {result.shown:.4g}", flush=True)
    return Measurement(**json.loads(file.read_bytes()))
