"""Store a model with its encoded rows, for the workflow's later steps."""

from pathlib import Path

from hibermimo.data.design import Design
from hibermimo.files import write_text
from hibermimo.model.structure import Model


def save_encoded(directory: Path, model: Model, design: Design) -> None:
    """Write model.json and design.npz into `directory`."""
    write_text(directory / "model.json", model.model_dump_json(exclude_unset=True))
    design.write_npz(directory / "design.npz")


def load_encoded(directory: Path) -> tuple[Model, Design]:
    """Read what `save_encoded` wrote."""
    model = Model.model_validate_json((directory / "model.json").read_bytes())
    return model, Design.read_npz(directory / "design.npz")
