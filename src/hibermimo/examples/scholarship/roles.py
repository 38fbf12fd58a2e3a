"""Which of a study's models correspond to the publication's."""

from dataclasses import dataclass

from hibermimo.errors import InputError
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import Study

BBMARM, HIBERMIMO = "bbmarm", "hibermimo"
TITLES = {BBMARM: "BBMARM", HIBERMIMO: "Hibermimo"}


@dataclass(frozen=True)
class ModelVariants:
    """The optional models, which are recognised by their settings."""

    other_sampler: str | None  # Hibermimo by the other of nuts and hmc
    hidden: str | None  # BBMARM without its labels


def find_variants(study: Study) -> ModelVariants:
    """Find the study's models that differ from the main two only in sampler or in labels."""

    def find_variant(original_name: str, excluded_keys: set[str], has_labels: bool) -> str | None:
        """Find a sampled model that equals `original_name` but for `excluded_keys`."""

        def dump_settings(spec: ModelSpec) -> object:
            return spec.model_dump(exclude={*excluded_keys, "sampler"})

        original = study.models[original_name]
        for name, spec in study.models.items():
            differs = spec.method != original.method if has_labels else not spec.label_column
            if (
                differs
                and spec.capabilities.has_chains
                and dump_settings(spec) == dump_settings(original)
            ):
                return name
        return None

    return ModelVariants(
        find_variant(HIBERMIMO, {"method"}, True), find_variant(BBMARM, {"membership"}, False)
    )


def check_roles(study: Study) -> None:
    """Raise InputError unless the study has the publication's two models and its data's form."""
    for name in TITLES:
        if name not in study.models:
            _raise_input_error(f"needs a model called {name!r}. Add it")
        spec = study.models[name]
        requirements = {
            "`components: 2`": spec.components == 2,
            "`membership: {per: row, known: <column>}`": spec.label_column and not spec.per_group,
            "no predictors of membership": not spec.membership_predictors,
            "one formula for both components": len(spec.predictors) == 1,
            "`link: logit`": spec.link == "logit",
            "`method: nuts` or `method: hmc`": spec.capabilities.has_chains,
            "`varying: none`": name != BBMARM or not spec.is_multilevel,
            "`varying: all`": name != HIBERMIMO or spec.varying == ("all",),
            "group_predictors": name != HIBERMIMO or spec.group_predictors,
        }
        if unmet := [requirement for requirement, is_met in requirements.items() if not is_met]:
            _raise_input_error(f"needs the model {name!r} to have {unmet[0]}. Change that model")
    if study.compare.unit != "row":
        _raise_input_error("compares applicants. Set `compare.unit: row`")
    if study.data.trials:
        _raise_input_error("needs one row for each applicant. Remove data.trials")


def _raise_input_error(problem: str) -> None:
    raise InputError(f"`reproduction: bidikmisi` {problem}, or remove `reproduction`.")
