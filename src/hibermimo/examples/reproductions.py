"""The papers that a study can reproduce, and the modules that do it."""

from dataclasses import dataclass, field

from hibermimo.study.schema import Study


@dataclass(frozen=True)
class Reproduction:
    """In `package`, claims.py has `check_study` and `write_tables`; batches.py, `write_batch`."""

    package: str
    designs: tuple[str, ...]  # the simulation designs
    replicate_count: int  # of each design
    batch_size: int  # the replicates in one job
    quick_replicate_count: int
    quick_designs: slice = field(default_factory=lambda: slice(None))
    models: tuple[str, ...] = ()  # those of the study that the replicates fit

    @property
    def claims_module(self) -> str:
        return f"{self.package}.claims"

    @property
    def batch_module(self) -> str:
        return f"{self.package}.batches"

    @property
    def section_module(self) -> str:
        return f"{self.package}.section"

    def list_batches(self, quick: bool) -> list[str]:
        """Return names such as `design.1-250`, the batch of the replicates from 1 to 250."""
        total = self.quick_replicate_count if quick else self.replicate_count
        size = total if quick else self.batch_size
        return [
            f"{design}.{first}-{first + size - 1}"
            for design in (self.designs[self.quick_designs] if quick else self.designs)
            for first in range(1, total + 1, size)
        ]


REPRODUCTIONS = {
    "bidikmisi": Reproduction(
        "examples.scholarship",
        designs=tuple(f"spread-{hundredths}" for hundredths in (0, 25, 50, 100)),
        replicate_count=2,
        batch_size=1,
        quick_replicate_count=1,
        quick_designs=slice(None, None, 3),
        models=("bbmarm", "hibermimo"),
    ),
    "karras": Reproduction(
        "examples.karras",
        designs=("separate", "common", "reseeded"),
        replicate_count=1000,
        batch_size=250,
        quick_replicate_count=40,
    ),
}


def list_study_batches(study: Study, quick: bool) -> list[str]:
    """Return the names of the study's batches.

    Replicates that fit the study's models need the bundled columns, so other tables get none.
    """
    reproduction = REPRODUCTIONS[str(study.reproduction)]
    is_bundled = study.data.simulated and study.data.rows.parent.name == study.reproduction
    return reproduction.list_batches(quick) if is_bundled or not reproduction.models else []
