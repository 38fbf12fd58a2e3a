"""A study file, its output directory and the options of one run."""

from dataclasses import dataclass
from pathlib import Path

from hibermimo.engines.registry import get_engine
from hibermimo.errors import InputError
from hibermimo.pipeline.extensions import load_extensions
from hibermimo.results_layout import ResultsLayout
from hibermimo.study.load import load_study
from hibermimo.study.schema import Study


@dataclass(frozen=True)
class StudyRun:
    study_file: Path
    output_directory: Path
    quick: bool = False
    allow_notebooks: bool = False  # whether the author's notebooks may run

    @property
    def layout(self) -> ResultsLayout:
        return ResultsLayout(self.output_directory)

    def check_notebooks(self, study: Study) -> None:
        """Raise InputError if the study has an author's notebook that may not run."""
        if study.text.notebooks and not self.allow_notebooks:
            raise InputError(
                f"{study.text.notebooks[0]} is a notebook, and no code runs unless you ask. "
                "If you trust it, add --run-notebooks (Snakemake: --config run_notebooks=true)."
            )

    def read_study(self) -> Study:
        """Load the study file, write any bundled tables that it names, and apply `quick`."""
        study = load_study(self.study_file)
        for extension in load_extensions():
            study = extension.prepare_study(study)
        return _reduce_study(study) if self.quick else study


def _reduce_study(study: Study) -> Study:
    """Return the study of a quick run: shorter chains, and no baselines or optional folds."""
    compare = study.compare.model_copy(update={"folds": 0, "baselines": ()})
    models = {name: get_engine(spec).shorten_run(spec) for name, spec in study.models.items()}
    return study.model_copy(update={"compare": compare, "models": models})
