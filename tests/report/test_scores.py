"""The supplement's sentences on missing likelihood criteria. The data are simulated."""

import pytest
from documents import DraftSection, render_plain_text
from simulation import simulate_mixture_table
from studies import run_jobs

from hibermimo.report.summary.study import StudySummary
from hibermimo.report.supplement.scores import write_scores

STUDY = """\
data: {rows: rows.csv, outcome: y, simulated: true, %s}
models:
  plain: {predictors: x, method: ml}
  other: {predictors: x + job, method: ml, %s}
"""


@pytest.mark.parametrize(
    ("data_keys", "model_keys", "covers_labels"),
    [("", "components: 2, membership: {per: row, known: kind}", True), ("weights: k", "", False)],
    ids=["labels", "weights"],
)
def test_only_a_labelled_fit_is_said_to_cover_labels(
    tmp_path, data_keys, model_keys, covers_labels
):
    frame = simulate_mixture_table(300, 6)
    frame.assign(k=1 + frame.index % 3).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "study.yaml").write_text(STUDY % (data_keys, model_keys))
    plan = run_jobs(tmp_path / "study.yaml", tmp_path / "out", skip=("notebook", "paper", "answer"))
    section = DraftSection(tmp_path / "section")
    write_scores(section, StudySummary(plan.study, plan.run.layout, False))
    text = render_plain_text(section.markdown)
    assert "Scores" in text
    assert ("The likelihood of other covers known labels" in text) == covers_labels
    assert text.count("covers known labels") == covers_labels
