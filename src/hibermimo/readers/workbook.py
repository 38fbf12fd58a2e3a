"""Read Excel and OpenDocument workbooks."""

from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hibermimo.errors import InputError, format_values
from hibermimo.readers.sheet import MAX_TITLE_ROWS, ReadRequest, Sheet, build_sheet, find_header


def read_workbook(path: Path, request: ReadRequest, excluded_source: str | None) -> Sheet:
    """Read the visible worksheet with the most requested columns, except `excluded_source`."""
    with CalamineWorkbook.from_path(path) as workbook:
        sheets = {
            metadata.name: workbook.get_sheet_by_name(
                metadata.name, load_merged_cells=path.suffix.lower() != ".ods"
            )
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet
            and metadata.visible == SheetVisibleEnum.Visible
        }
    sources = {name: f"{path}, sheet {name!r}" for name in sheets}
    headers = {}
    for name, sheet in sheets.items():
        first_rows = sheet.to_python(skip_empty_area=False, nrows=MAX_TITLE_ROWS + 1)
        if (header := find_header(first_rows, request.columns)) and sources[
            name
        ] != excluded_source:
            headers[name] = header
    if not headers:
        raise InputError(f"{path}: no sheet contains this table. It needs a header and rows.")
    scores = {name: (header.has_key_column, header.match_count) for name, header in headers.items()}
    name, *tied_names = (name for name in scores if scores[name] == max(scores.values()))
    if tied_names and headers[name].match_count:
        raise InputError(
            f"{path}: the sheets {format_values([name, *tied_names])} "
            "all have the required columns. "
            "Hide all but one, or save that one as a separate file."
        )

    header_index, grid = headers[name].row_index, sheets[name].to_python(skip_empty_area=False)
    # Copy the value of a vertically merged cell to every row that it spans.
    for (first_row, column), (last_row, _) in sheets[name].merged_cell_ranges or []:
        if header_index <= last_row and first_row < len(grid) and column < len(grid[first_row]):
            for record in grid[
                first_row : (header_index if first_row <= header_index else last_row) + 1
            ]:
                record[column] = grid[first_row][column]
    return build_sheet(iter(grid[header_index:]), header_index, request, sources[name], None)
