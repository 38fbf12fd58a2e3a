"""Build a validated model and its encoded rows from its settings and the prepared data."""

from hibermimo.data.design import Design
from hibermimo.data.encoder import encode_dataset
from hibermimo.data.prepare import Dataset
from hibermimo.errors import InputError
from hibermimo.model.identification import check_estimable, check_identifiable
from hibermimo.model.methods import check_method
from hibermimo.model.structure import Model
from hibermimo.model.survey_design import apply_survey_design
from hibermimo.readers.table import Table
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles


def build_model(
    name: str, spec: ModelSpec, dataset: Dataset, columns: ColumnRoles
) -> tuple[Model, Design]:
    """Return the model and its design. An `InputError` is prefixed with the model's `name`."""
    try:
        encoder, design = encode_dataset(dataset, columns, spec)
        model = Model.from_design(spec, encoder, design)
        if spec.per_group and spec.label_column:
            _check_one_label_in_each_group(spec.label_column, design, dataset.rows)
        check_method(model)
        if encoder.survey:
            design = apply_survey_design(model, design, dataset, columns)
        check_identifiable(model, design)
        if not model.priors:
            check_estimable(model, design)
    except InputError as error:
        raise InputError(f"model {name!r}: {error}") from None
    return model, design


def _check_one_label_in_each_group(column: str, design: Design, rows: Table) -> None:
    """Raise InputError if a row's label differs from that of its group's first row."""
    rows.reject_cells(
        design.label != design.label[design.find_first_group_rows()[design.group]],
        column,
        "{} differs from the group's first row, and membership is per group. "
        "Give all of a group's rows one label, or leave them all blank.",
    )
