"""The argument of every step's function.

Each job's digest covers what this module imports, so it imports nothing of the planner.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hibermimo.results_layout import ResultsLayout
from hibermimo.study.schema import Study


@dataclass(frozen=True)
class JobContext:
    study: Study
    study_file: Path
    quick: bool
    wildcards: Mapping[str, str]
    cores: int
    results: ResultsLayout  # the output directory, to read inputs from
    staging: ResultsLayout  # to write to; its files move to `results` when the job succeeds

    @property
    def model_name(self) -> str:
        return self.wildcards["model"]
