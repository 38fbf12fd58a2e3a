"""The path of each file in a study's output directory."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ResultsLayout:
    """Paths below `root`. An argument may be a Snakemake wildcard, such as `{model}`."""

    root: Path

    @property
    def comparison(self) -> Path:
        return self.root / "comparison.csv"

    @property
    def provenance(self) -> Path:
        return self.root / "provenance.json"

    @property
    def papers(self) -> tuple[Path, ...]:
        """The article and the supplement in every format, with paper.html first."""
        names = ("paper.html", "paper.pdf", "paper.docx", "supplement.html", "supplement.pdf")
        return tuple(self.root / name for name in names)

    @property
    def tables(self) -> Path:
        return self.root / "tables"

    @property
    def classification(self) -> Path:
        return self.tables / "classification.csv"

    @property
    def figures(self) -> Path:
        return self.root / "figures"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def get_model_directory(self, name: str) -> Path:
        return self.root / "models" / name

    def get_scores_path(self, model: str) -> Path:
        return self.get_model_directory(model) / "scores.csv"

    def get_question_path(self, name: str) -> Path:
        return self.tables / f"question-{name}.csv"

    def get_profile_path(self, model: str) -> Path:
        return self.tables / f"profile-{model}.csv"

    @property
    def work_directory(self) -> Path:
        """The directory of the intermediate files that jobs pass to each other."""
        return self.root / ".work"

    @property
    def failure_marker(self) -> Path:
        """The output of the rule `failed`."""
        return self.work_directory / "failed"

    @property
    def dataset(self) -> Path:
        """The directory of the preprocessed `Dataset`."""
        return self.work_directory / "dataset"

    def get_encoded_directory(self, name: str) -> Path:
        """Return the directory of the `Model` and `Design` of model `name`."""
        return self.work_directory / "encoded" / name

    def get_fold_path(self, model: str, fold: int | str) -> Path:
        return self.work_directory / "folds" / model / f"{fold}.csv"

    def get_baseline_path(self, baseline: str, fold: int | str) -> Path:
        return self.work_directory / "baselines" / baseline / f"{fold}.csv"

    @property
    def held_out_rows(self) -> Path:
        """The held-out predictions. They have every row's outcome, so they are not in tables/."""
        return self.work_directory / "held_out.csv"

    def get_bootstrap_path(self, model: str, batch: int | str) -> Path:
        return self.work_directory / "bootstrap" / model / f"{batch}.csv"

    def get_batch_path(self, name: str) -> Path:
        """Return the file of one batch of a reproduction's replicates."""
        return self.work_directory / "replicates" / f"{name}.csv"

    def get_section_directory(self, name: str) -> Path:
        return self.work_directory / "sections" / name
