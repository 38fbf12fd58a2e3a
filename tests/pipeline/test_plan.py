"""The jobs that a study declares, with their inputs, outputs and resources."""

import pickle
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest
from studies import run_jobs, write_study

from hibermimo.errors import InputError
from hibermimo.files import ASSETS_DIRECTORY, PACKAGE_DIRECTORY
from hibermimo.pipeline.job import run_job
from hibermimo.pipeline.plan import build_plan
from hibermimo.pipeline.run import StudyRun
from hibermimo.pipeline.studies import WorkflowStudies

STUDY = """\
data: {rows: rows.csv, outcome: y, group: g}
models:
  m: {predictors: x, method: ml}
compare: {folds: 2, baselines: random_forest}
"""


def plan_study(directory, text, quick=False):
    return build_plan(
        StudyRun(write_study(directory, text) / "study.yaml", directory / "out", quick)
    )


def test_a_job_needs_only_its_declared_inputs_and_writes_its_declared_outputs(tmp_path):
    text = """
    data: {rows: rows.csv, outcome: y, group: g}
    models:
      bayes: {predictors: x, sampler: {chains: 2}}
      classes: {predictors: "1", components: [1, 2], membership: {per: group}, method: ml}
    compare: {folds: 2, baselines: smote_bagging, bootstrap: 19}
    questions: {effect: {model: bayes, predictor: x}}
    profiles: {classes-2: w}
    """
    plan = plan_study(tmp_path, text)
    specs = [spec for spec in plan.specs.values() if spec.step.name not in ("notebook", "paper")]
    assert len({spec.step for spec in specs}) == 14
    for spec in specs:
        directory = tmp_path / str(spec.key)
        for upstream in (*spec.inputs, *spec.partial_inputs):
            for name in upstream.outputs:
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(tmp_path / str(upstream.key) / name, directory / name)
        run_job(StudyRun(plan.run.study_file, directory), plan.study, spec, cores=1)
        assert all((directory / name).is_file() for name in spec.outputs), spec.key


@pytest.mark.parametrize("quick", [False, True])
def test_the_planned_study_has_the_folds_that_were_added(tmp_path, quick):
    labelled = (
        "  k: {predictors: x, method: ml, components: 2, membership: {per: row, known: kind}}"
    )
    text = STUDY.partition("compare")[0] + labelled
    assert plan_study(tmp_path, text, quick).study.compare.folds == 5


def test_a_likelihood_fit_never_scores_an_unseen_level_as_the_baseline(tmp_path):
    text = STUDY.replace("predictors: x", "predictors: x + g").replace(
        "folds", "unit: group, folds"
    )
    with pytest.raises(InputError, match=r"model 'm' without fold 1: .*'g\["):
        plan_study(tmp_path, text)


def test_membership_is_rejected_with_a_components_list_of_one(tmp_path):
    text = STUDY.replace("method: ml", "components: [1], membership: {per: row}")
    with pytest.raises(InputError, match="membership has no meaning"):
        plan_study(tmp_path, text)


def test_snakemakes_configuration_may_spell_false_as_text():
    assert not WorkflowStudies({"paper": "false"}, None).include_paper
    assert WorkflowStudies({}, None).include_paper


def test_a_sampled_fit_has_the_memory_to_compile_and_a_likelihood_fit_no_score(tmp_path):
    specs = plan_study(tmp_path, STUDY.replace("models:", "models:\n  s: {predictors: x}")).specs
    assert specs["fit", "s"].resources.megabytes >= 3000
    assert [specs[step, name].resources.threads for step, name in specs if step == "fit"] == [4, 1]
    assert ("score", "s") in specs and ("score", "m") not in specs


def test_a_baselines_resources_do_not_depend_on_the_order_of_the_models(tmp_path):
    long_chains = "  s: {predictors: x, sampler: {draws: 100000}}\n"
    first, last = (
        plan_study(tmp_path, STUDY.replace(line, long_chains + line)).specs
        for line in ("  m:", "compare:")
    )
    assert first["answer", "s"].resources.megabytes > first["answer", "m"].resources.megabytes
    job = ("baseline", "random_forest.1")
    assert first[job].resources == last[job].resources
    assert not first[job].resources.in_process


def test_planning_from_a_saved_inspection_imports_no_numerical_library(tmp_path):
    plan = run_jobs(write_study(tmp_path, STUDY.partition("compare")[0]) / "study.yaml", tmp_path)
    plan.inspection.write_json(plan.run.layout)
    script = """if True:
        import pickle, sys, hibermimo.cli.run
        pickle.load(sys.stdin.buffer)()
        print(*{"numpy", "pandas", "scipy", "numba", "snakemake"} & set(sys.modules), end="")
    """
    function = pickle.dumps(partial(build_plan, plan.run))
    assert subprocess.check_output([sys.executable, "-c", script], input=function) == b""


def test_only_the_adapter_uses_snakemakes_internals():
    pattern = r"(from|import) snakemake\b|workflow\.(dag|persistence|dryrun)|snakemake\.logging"
    files = [*PACKAGE_DIRECTORY.rglob("*.py"), *(ASSETS_DIRECTORY / "workflow").rglob("*.smk")]
    users = [file.name for file in files if re.search(pattern, file.read_text())]
    assert users == ["snakemake_adapter.py"]


def test_the_slurm_profile_keeps_the_plugins_delay_before_the_first_status_check():
    """With an early first check, the plugin trusts squeue where finished jobs soon vanish."""
    profile = (ASSETS_DIRECTORY / "workflow/profiles/slurm/config.yaml").read_text()
    assert "init-seconds" not in profile
