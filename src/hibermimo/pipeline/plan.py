"""The graph of a study's jobs: what each one reads, and the resources that it needs."""

from dataclasses import dataclass
from pathlib import Path

from hibermimo.files import (
    ASSETS_DIRECTORY,
    compute_digest,
    compute_file_digest,
    compute_tree_digest,
)
from hibermimo.pipeline import resources
from hibermimo.pipeline import step_table as steps
from hibermimo.pipeline.extensions import load_extensions
from hibermimo.pipeline.inspection import Inspection, inspect_study, replace_fold_count
from hibermimo.pipeline.provenance import (
    REPORT_PACKAGES,
    build_provenance,
    get_versions,
    serialize_data_settings,
)
from hibermimo.pipeline.run import StudyRun
from hibermimo.pipeline.spec import JobKey, Resources, StepSpec, select_specs
from hibermimo.study.latent_classes import find_bootstrap_pairs
from hibermimo.study.schema import Study


@dataclass(frozen=True)
class Plan:
    """The jobs of one run."""

    run: StudyRun
    study: Study  # as it is run, with any cross-validation that the models need
    inspection: Inspection
    specs: dict[JobKey, StepSpec]  # every job comes after its inputs

    @property
    def stan_programs(self) -> set[str]:
        """The names of the Stan programs that the planned jobs need."""
        return {spec.stan_program for spec in self.specs.values() if spec.stan_program}

    def select_targets(self, include_paper: bool) -> list[StepSpec]:
        """Return the jobs that write a result, as opposed to only intermediate files."""
        work_directory = steps.RELATIVE_LAYOUT.work_directory
        return [
            spec
            for spec in self.specs.values()
            if include_paper or spec.step != steps.PAPER
            if not all(path.is_relative_to(work_directory) for path in spec.step.outputs)
        ]


def build_plan(run: StudyRun) -> Plan:
    """Validate the study and declare its jobs. Raises InputError, and writes no result."""
    study = run.read_study()
    inspection = inspect_study(study, run.layout)
    study = replace_fold_count(study, inspection.folds)

    dataset = StepSpec(
        steps.PREPROCESS,
        user_files=_list_data_files(study),
        settings=inspection.dataset,
        resources=resources.estimate_table_resources(inspection),
    )
    specs = [dataset]
    for model in study.models:
        specs += _plan_model(study, inspection, model, dataset)
    specs += _plan_bootstrap(study, inspection, specs)
    specs += _plan_baselines(study, inspection, dataset)
    specs += _plan_comparison(study, inspection, specs)
    specs += _plan_questions(study, inspection, specs, dataset)
    display_digest = _compute_display_digest(study, run.quick)
    specs += _plan_notebooks(study, inspection, specs, dataset, display_digest)
    for extension in load_extensions():
        specs += extension.plan_jobs(study, run.quick, specs, display_digest)
    specs += _plan_paper(study, run, specs)
    return Plan(run, study, inspection, {spec.key: spec for spec in specs})


def _plan_model(
    study: Study, inspection: Inspection, model: str, dataset: StepSpec
) -> list[StepSpec]:
    """Declare the jobs that encode, fit, diagnose, query and score one model."""
    encoded, model_spec, wildcards = inspection.models[model], study.models[model], {"model": model}
    fit_resources = resources.estimate_fit_resources(encoded, model_spec)
    query_resources = resources.estimate_query_resources(encoded, model_spec)
    encode = StepSpec(
        steps.ENCODE,
        wildcards,
        partial_inputs=(dataset,),
        settings=encoded.digest,
        resources=resources.estimate_table_resources(inspection),
    )
    fit = StepSpec(
        steps.FIT,
        wildcards,
        inputs=(encode,),
        stan_program=encoded.program,
        settings=study.seed,
        resources=fit_resources,
    )
    diagnose = StepSpec(steps.DIAGNOSE, wildcards, inputs=(fit,), resources=query_resources)
    answer = StepSpec(
        steps.ANSWER,
        wildcards,
        inputs=(fit, encode, dataset),
        settings=[study.compare.labels, inspection.occasions],
        resources=query_resources,
    )
    score = StepSpec(
        steps.SCORE,
        wildcards,
        inputs=(fit, encode),
        settings=_get_score_settings(study),
        resources=query_resources,
    )
    folds = [
        StepSpec(
            steps.FOLD,
            wildcards | {"fold": str(fold)},
            inputs=(encode,),
            stan_program=encoded.program,
            settings=[_get_score_settings(study), study.compare.folds],
            resources=fit_resources,
        )
        for fold in range(1, study.compare.folds + 1)
    ]
    scores = [score] if model_spec.capabilities.has_pointwise_scores else []
    return [encode, fit, diagnose, answer, *scores, *folds]


def _plan_bootstrap(study: Study, inspection: Inspection, specs: list[StepSpec]) -> list[StepSpec]:
    """Declare the batches that test each mixture against its model with one component fewer."""
    return [
        StepSpec(
            steps.BOOTSTRAP,
            {"model": model, "batch": str(batch)},
            inputs=(
                *select_specs(specs, steps.ENCODE, model=model),
                *select_specs(specs, steps.ENCODE, steps.FIT, model=null_model),
            ),
            settings=[study.seed, list(replicates)],
            resources=resources.estimate_bootstrap_resources(
                inspection.models[model], study.models[model], len(replicates)
            ),
        )
        for model, null_model in find_bootstrap_pairs(study.models).items()
        for batch, replicates in study.compare.batches.items()
    ]


def _plan_baselines(study: Study, inspection: Inspection, dataset: StepSpec) -> list[StepSpec]:
    """Declare one job for each baseline classifier and fold."""
    return [
        StepSpec(
            steps.BASELINE,
            {"baseline": baseline, "fold": str(fold)},
            inputs=(dataset,),
            settings=[inspection.features, _get_score_settings(study), study.compare.folds],
            resources=resources.estimate_baseline_resources(inspection),
        )
        for baseline in study.compare.baselines
        for fold in range(1, study.compare.folds + 1)
    ]


def _plan_comparison(study: Study, inspection: Inspection, specs: list[StepSpec]) -> list[StepSpec]:
    """Declare the ranking and, with folds, the classification metrics."""
    compare = StepSpec(
        steps.COMPARE,
        inputs=select_specs(
            specs, steps.ENCODE, steps.FIT, steps.SCORE, steps.FOLD, steps.BOOTSTRAP
        ),
        settings=_get_score_settings(study),
        resources=resources.estimate_table_resources(inspection),
    )
    if not study.compare.folds:
        return [compare]
    classify = StepSpec(
        steps.CLASSIFY,
        inputs=select_specs(specs, steps.FOLD, steps.BASELINE),
        settings=_get_score_settings(study),
        resources=compare.resources,
    )
    return [compare, classify]


def _plan_questions(
    study: Study, inspection: Inspection, specs: list[StepSpec], dataset: StepSpec
) -> list[StepSpec]:
    """Declare one job for each entry under the study's `questions` and `profiles`."""

    def estimate_resources(model: str) -> Resources:
        return resources.estimate_query_resources(inspection.models[model], study.models[model])

    questions = [
        StepSpec(
            steps.QUESTION,
            {"question": name},
            inputs=(*select_specs(specs, steps.ENCODE, steps.FIT, model=question.model), dataset),
            settings=[inspection.questions[name], study.compare.labels, study.data.name_groups],
            resources=estimate_resources(question.model),
        )
        for name, question in study.questions.items()
    ]
    profiles = [
        StepSpec(
            steps.PROFILE,
            {"model": model},
            inputs=(*select_specs(specs, steps.ENCODE, steps.FIT, model=model), dataset),
            settings=columns_digest,
            resources=estimate_resources(model),
        )
        for model, columns_digest in inspection.profiles.items()
    ]
    return questions + profiles


def _plan_notebooks(
    study: Study,
    inspection: Inspection,
    specs: list[StepSpec],
    dataset: StepSpec,
    display_digest: str,
) -> list[StepSpec]:
    """Declare the notebook of each model's section, of the article and of the overview."""

    def declare_notebook(
        section: str, inputs: tuple[StepSpec, ...], job_resources: Resources
    ) -> StepSpec:
        return StepSpec(
            steps.NOTEBOOK,
            {"section": section},
            inputs=(dataset, *inputs),
            settings=display_digest,
            resources=job_resources,
        )

    model_steps = (steps.ENCODE, steps.FIT, steps.DIAGNOSE, steps.ANSWER)
    model_notebooks = [
        declare_notebook(
            f"model-{model}",
            select_specs(specs, *model_steps, model=model),
            resources.estimate_notebook_resources(inspection.models[model], model_spec),
        )
        for model, model_spec in study.models.items()
    ]
    article_inputs = select_specs(specs, *model_steps, *steps.SUMMARY_STEPS)
    overview_inputs = select_specs(specs, steps.ENCODE, steps.FIT, *steps.SUMMARY_STEPS)
    return [
        *model_notebooks,
        declare_notebook("article", article_inputs, resources.ARTICLE_RESOURCES),
        declare_notebook("overview", overview_inputs, Resources()),
    ]


def _plan_paper(study: Study, run: StudyRun, specs: list[StepSpec]) -> list[StepSpec]:
    """Declare provenance.json, whose digest covers the user's files, and the rendered paper."""
    provenance = StepSpec(
        steps.PROVENANCE,
        user_files=_list_data_files(study),
        settings=build_provenance(study, run.study_file, run.quick),
        resources=Resources(in_process=True),
    )
    paper = StepSpec(
        steps.PAPER,
        inputs=(*select_specs(specs, steps.NOTEBOOK, steps.COMPARE), provenance),
        user_files=tuple(study.text.list_files(run.study_file.parent).values()),
        resources=resources.PAPER_RESOURCES,
    )
    return [provenance, paper]


def _list_data_files(study: Study) -> tuple[Path, ...]:
    """Return every path in the study's `data` section."""
    return tuple(value for _, value in study.data if isinstance(value, Path))


def _get_score_settings(study: Study) -> list[object]:
    """Return the settings that determine the fold assignment and what a score is of."""
    return [study.seed, study.compare.unit, study.compare.labels]


def _compute_display_digest(study: Study, quick: bool) -> str:
    """Hash what a notebook reads besides results: wording, templates and plotting libraries."""
    templates = study.text.templates.given
    return compute_digest(
        serialize_data_settings(study),
        study.text.wording.model_dump_json(),
        {kind: compute_file_digest(path) for kind, path in templates.items() if path.is_file()},
        compute_tree_digest([ASSETS_DIRECTORY / "reports"]),
        get_versions(REPORT_PACKAGES),
        quick,
    )
