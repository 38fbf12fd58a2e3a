"""What other code can add to a study, as the bundled examples do. It registers an entry point."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol

from hibermimo.pipeline.spec import StepSpec
from hibermimo.study.schema import Study


class Extension(Protocol):
    def prepare_study(self, study: Study) -> Study:
        """Write any tables that the study takes from this extension, and return the study."""

    def list_marker_files(self, study: Study) -> list[Path]:
        """Return the files that mark the study's tables as this extension's, for a bundle."""

    def check_study(self, study: Study) -> None:
        """Raise InputError if the study asks this extension for what it cannot do."""

    def plan_jobs(
        self, study: Study, quick: bool, specs: Sequence[StepSpec], display_digest: str
    ) -> list[StepSpec]:
        """Declare further jobs, which may read the outputs of `specs`.

        A notebook among them joins the paper, and must have `display_digest` in its settings.
        """


@cache
def load_extensions() -> list[Extension]:
    """Import the extensions that are registered as `hibermimo.extensions` entry points."""
    return [entry.load() for entry in entry_points(group="hibermimo.extensions")]
