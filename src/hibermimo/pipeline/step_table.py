"""Each step's module and output files. workflow/rules/ has one rule for each."""

from dataclasses import replace
from pathlib import Path

from hibermimo.answers.registry import ANSWER_FILES, ANSWER_TABLES
from hibermimo.pipeline.spec import Step
from hibermimo.results_layout import ResultsLayout

# Paths from this layout are relative to the output directory.
RELATIVE_LAYOUT = _layout = ResultsLayout(Path())
_MODEL = _layout.get_model_directory("{model}")


def _define_step(name: str, *outputs: Path, report_output: Path | None = None) -> Step:
    """Define a step whose code is steps/<name>.py, so that editing another step reruns nothing."""
    return Step(name, f"pipeline.steps.{name}", outputs, report_output)


def _join_paths(directory: Path, *names: str) -> list[Path]:
    return [directory / name for name in names]


PREPROCESS = _define_step(
    "preprocess", *_join_paths(_layout.dataset, "rows.parquet", "groups.parquet", "summary.json")
)
ENCODE = _define_step(
    "encode", *_join_paths(_layout.get_encoded_directory("{model}"), "model.json", "design.npz")
)

FIT = _define_step(
    "fit",
    *_join_paths(
        _MODEL, "fit.json", "model.json", "estimates.csv", "membership.csv", "posterior.nc"
    ),
)
DIAGNOSE = _define_step("diagnose", _MODEL / "diagnostics.csv")
ANSWER = replace(
    _define_step("answer", *_join_paths(_MODEL, *ANSWER_FILES)),
    dynamic_imports=tuple(
        sorted({table.module.removeprefix("hibermimo.") for table in ANSWER_TABLES.values()})
    ),
)
_question, _profile = _layout.get_question_path("{question}"), _layout.get_profile_path("{model}")
QUESTION = _define_step("question", _question, report_output=_question)
PROFILE = _define_step("profile", _profile, report_output=_profile)

SCORE = _define_step("score", _layout.get_scores_path("{model}"))
FOLD = _define_step("fold", _layout.get_fold_path("{model}", "{fold}"))
BASELINE = _define_step("baseline", _layout.get_baseline_path("{baseline}", "{fold}"))
BOOTSTRAP = _define_step("bootstrap", _layout.get_bootstrap_path("{model}", "{batch}"))
COMPARE = _define_step("compare", _layout.comparison, report_output=_layout.comparison)
CLASSIFY = _define_step("classify", _layout.classification, _layout.held_out_rows)

PROVENANCE = _define_step("provenance", _layout.provenance)
NOTEBOOK = _define_step(
    "notebook",
    *_join_paths(_layout.get_section_directory("{section}"), "section.json", "notebook.ipynb"),
)
PAPER = _define_step("paper", *_layout.papers, report_output=Path("paper.pdf"))

# The steps that write the tables of the study as a whole.
SUMMARY_STEPS = (COMPARE, QUESTION, PROFILE, CLASSIFY)
