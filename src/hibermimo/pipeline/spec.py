"""The declaration of a job. Snakemake's graph and the job's digest both derive from it."""

from collections.abc import Iterable, Mapping
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import NamedTuple

from hibermimo.engines.stan.compilation import (
    compute_source_digest,
    get_executable_path,
    get_source_path,
)
from hibermimo.files import compute_digest
from hibermimo.pipeline.provenance import NUMERICAL_PACKAGES, get_versions
from hibermimo.sources import compute_code_digest

# The wildcards that identify a job, in the order in which they appear in its name.
_NAME_WILDCARDS = ("model", "baseline", "question", "section", "program", "fold", "batch")
_SINGLETON_NAME = "study"
_DIGEST_LENGTH = 20


class JobKey(NamedTuple):
    """Identifies a job within a study. It prints as `fold multilevel.3`."""

    step: str
    name: str

    @classmethod
    def from_wildcards(cls, step: str, wildcards: Mapping[str, str]) -> JobKey:
        """Join the wildcards' values with dots. A step's only job has the name `study`."""
        values = [wildcards[name] for name in _NAME_WILDCARDS if name in wildcards]
        return cls(step, ".".join(values) or _SINGLETON_NAME)

    def __str__(self) -> str:
        return f"{self.step} {self.name}"


@dataclass(frozen=True)
class Step:
    """What all jobs of one Snakemake rule share."""

    name: str  # of the rule
    module: str  # below `hibermimo`; it defines `run_<name>(job: JobContext)`
    outputs: tuple[Path, ...]  # relative to the output directory, with `{wildcards}`
    report_output: Path | None = None  # the output that `snakemake --report` embeds
    # Modules that `module` imports by name at run time, which its digest would otherwise miss.
    dynamic_imports: tuple[str, ...] = ()

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules whose code, with all that they import, a job's digest covers."""
        return (self.module, *self.dynamic_imports)


@dataclass(frozen=True)
class Resources:
    """What a job requests from a cluster. The amounts are generous estimates."""

    threads: int = 1
    megabytes: int = 1500
    minutes: int = 15
    in_process: bool = False  # whether the job takes less time than starting a subprocess


@dataclass(frozen=True, eq=False)
class StepSpec:
    """One job: a step, the values of its wildcards, and everything that it reads.

    `digest` covers `settings`, the digests of `inputs`, the Stan program, the step's code and the
    numerical libraries' versions. The job reruns when it changes. Paths and modification times
    are in no digest, so touching or moving files reruns nothing.
    """

    step: Step
    wildcards: Mapping[str, str] = field(default_factory=dict)
    # The jobs whose outputs this job reads.
    inputs: tuple[StepSpec, ...] = field(default=(), repr=False)
    # Jobs of whose outputs it reads only a part. `settings` must hold a digest of that part.
    partial_inputs: tuple[StepSpec, ...] = field(default=(), repr=False)
    # The user's files that it reads. `settings` or an input must hold a digest of their content.
    user_files: tuple[Path, ...] = ()
    stan_program: str | None = None
    resources: Resources = field(default_factory=Resources)
    # Every other value that it reads, in a form that JSON can serialise.
    settings: InitVar[object] = None
    digest: str = field(init=False)

    def __post_init__(self, settings: object) -> None:
        job_digest = compute_digest(
            self.key,
            settings,
            [spec.digest for spec in self.inputs],
            self.stan_program and compute_source_digest(get_source_path(self.stan_program)),
            [compute_code_digest(module) for module in self.step.modules],
            get_versions(NUMERICAL_PACKAGES),
        )
        object.__setattr__(self, "digest", job_digest[:_DIGEST_LENGTH])

    @property
    def key(self) -> JobKey:
        return JobKey.from_wildcards(self.step.name, self.wildcards)

    @property
    def outputs(self) -> list[str]:
        """The job's files, relative to the output directory."""
        return [pattern.as_posix().format_map(self.wildcards) for pattern in self.step.outputs]

    @property
    def stan_executable(self) -> Path | None:
        """The path of the compiled `stan_program` in the user's cache. It may not exist yet."""
        return (
            get_executable_path(get_source_path(self.stan_program)) if self.stan_program else None
        )


def select_specs(
    specs: Iterable[StepSpec], *steps: Step, model: str | None = None
) -> tuple[StepSpec, ...]:
    """Return the jobs of `steps` in their original order: all, or those of `model`."""
    return tuple(
        spec
        for spec in specs
        if spec.step in steps and (model is None or spec.wildcards.get("model") == model)
    )
