"""Recognise a panel: rows that are the same people at several occasions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from hibermimo.answers.schedule import Schedule, compute_first_times, has_shared_baseline
from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.data.prepare import Dataset
from hibermimo.data.source import SourceTables
from hibermimo.errors import InputError
from hibermimo.model.row_patterns import find_distinct_rows
from hibermimo.model.structure import Model
from hibermimo.readers.columns import ColumnTypeHint
from hibermimo.readers.labels import format_label
from hibermimo.readers.table import Table
from hibermimo.study.latent_classes import ITEM, PERSON
from hibermimo.study.schema import NO_OCCASIONS, ColumnRoles

_MIN_REPEATED_SHARE = 1 / 3  # of the people, who have several rows
_MAX_DUPLICATE_SHARE = 0.01  # of the rows, so that one repeated visit does not hide a panel
_MAX_CROSSED_COLUMNS, _MAX_CROSSED_CANDIDATES = 4, 8


@dataclass(frozen=True)
class Panel:
    """The person and occasion of each fitted row, and after them of each of `blank_rows`."""

    person_column: str
    people: Ints  # (row,), from 0
    columns: tuple[str, ...]  # whose values identify an occasion
    schedule: Schedule
    # False if the rows could as well be different members of a group, such as siblings.
    is_evident: bool = True
    # The user's rows for missed occasions: their outcome is blank. Indexed by row number.
    blank_rows: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def fitted_people(self) -> Ints:
        """The person of each fitted row."""
        return self.people[: len(self.people) - len(self.blank_rows)]

    @property
    def occasions(self) -> Ints:
        """Each row's occasion, from 0. A person may have several rows at one."""
        return self.schedule.occasions


def find_panel(
    model: Model, design: Design, dataset: Dataset, source: SourceTables
) -> Panel | None:
    """Return the panel that data.occasions declares or that the rows suggest, if there is one.

    Raises `InputError` if the declared column cannot be the occasions. This needs no fit.
    """
    roles, table = source.columns, dataset.rows
    if roles.occasions == NO_OCCASIONS:
        return None
    candidates = _list_person_candidates(model, design, roles)
    if roles.occasions:
        table = source.join_columns(dataset, {roles.occasions: ColumnTypeHint("any")})[0]
        panel = _build_declared_panel(model, table, roles, candidates)
        return _add_blank_rows(panel, model, table, dataset, source)
    if design.trials.max() > 1:
        return None
    panels = [
        panel
        for name, people in candidates.items()
        for panel in _iterate_panels(model, table, roles, name, people)
    ]
    if not panels:
        return None
    panel = min(panels, key=lambda panel: _rank_panel(panel, table))
    return _add_blank_rows(panel, model, table, dataset, source)


def _add_blank_rows(
    panel: Panel, model: Model, table: Table, dataset: Dataset, source: SourceTables
) -> Panel:
    """Append the fitted people's rows that have an occasion and a blank outcome.

    On a shared grid they only fill scheduled cells. Otherwise they also determine the schedule.
    """
    factors = {term.factor: list(term.columns) for term in model.spec.random_terms}
    person_columns = factors.get(panel.person_column, [panel.person_column])
    ids = [*model.spec.factor_columns, *person_columns]
    names = dict.fromkeys([*model.encoder.inputs, *ids, *panel.columns])
    fitted = table.cells[[name for name in names if name in table]]
    blank = source.read_blank_rows(dataset, fitted, ids)
    if blank.empty:
        return panel
    blank = blank.dropna(subset=[*person_columns, *panel.columns])
    people = _look_up_codes(fitted[person_columns], panel.people, blank)
    blank, people = blank[people >= 0], people[people >= 0]
    schedule, name = panel.schedule, panel.columns[0]
    keys = fitted[list(panel.columns)]
    is_shared = len(schedule.scheduled) and schedule.last_occasions is None
    is_grid = is_shared and len(keys.drop_duplicates()) == len(schedule.attendance)
    if is_grid or len(panel.columns) > 1 or not _is_time(model, table, name):
        occasions, count = _look_up_codes(keys, panel.occasions, blank), len(schedule.attendance)
        is_missed = np.isin(occasions, schedule.scheduled) & ~np.isin(
            people * count + occasions, panel.people * count + panel.occasions
        )
        blank, people = blank[is_missed], np.append(panel.people, people[is_missed])
        schedule = replace(schedule, occasions=np.append(panel.occasions, occasions[is_missed]))
        return replace(panel, people=people, schedule=schedule, blank_rows=blank)
    is_missed = (
        _look_up_codes(fitted[[*dict.fromkeys([*person_columns, name])]], panel.people, blank) < 0
    )
    blank, people = blank[is_missed], np.append(panel.people, people[is_missed])
    schedule = Schedule.from_times(people, np.append(fitted[name], blank[name]))
    is_evident = panel.is_evident or schedule.is_evident
    return Panel(panel.person_column, people, panel.columns, schedule, is_evident, blank)


def _look_up_codes(keys: pd.DataFrame, codes: Ints, rows: pd.DataFrame) -> Ints:
    """Return for each of `rows` the code of the equal row of `keys`, or -1 if there is none."""
    is_first = ~keys.duplicated().to_numpy()
    index = pd.MultiIndex.from_frame(keys[is_first])
    return np.append(codes[is_first], -1)[
        index.get_indexer(pd.MultiIndex.from_frame(rows[keys.columns]))
    ]


def _rank_panel(panel: Panel, table: Table) -> tuple[bool, bool, int, int, tuple[str, ...]]:
    """Prefer an evident panel, then a schedule, then the fewest people and distinct values."""
    value_count = len(table.cells[list(panel.columns)].drop_duplicates())
    is_irregular = not len(panel.schedule.scheduled)
    return not panel.is_evident, is_irregular, int(panel.people.max()), value_count, panel.columns


def _list_person_candidates(model: Model, design: Design, roles: ColumnRoles) -> dict[str, Ints]:
    """Return the rows' indices in each column that may identify people."""
    candidates = {roles.group: design.group} if roles.group else {}
    for grouping, levels in zip(model.encoder.groupings, design.level.T, strict=True):
        if grouping.in_groups or not model.spec.per_group:
            candidates.setdefault(grouping.factor, levels)
    if roles.items and not roles.counts and len(np.unique(design.row)) > design.group.max() + 1:
        candidates.setdefault(PERSON, design.row)  # the groups hold several people each
    if not candidates and roles.clusters and roles.occasions:
        candidates[roles.clusters] = design.cluster
    return {name: np.unique(codes, return_inverse=True)[1] for name, codes in candidates.items()}


def _build_declared_panel(
    model: Model, table: Table, roles: ColumnRoles, candidates: dict[str, Ints]
) -> Panel:
    """Return the panel of the smallest units that have several values of data.occasions."""
    name = str(roles.occasions)
    if not candidates:
        raise InputError("data.occasions needs the column of the people. Name it in data.group.")
    table.reject_cells(table[name].isna(), name, "the occasion is missing. Fill it in.")
    values = _encode_occasions(table, roles, name)
    for person_column, people in sorted(candidates.items(), key=lambda item: -item[1].max()):
        if _count_pairs(people, values) > people.max() + 1:
            schedule = _build_schedule(model, table, name, people, values)
            return Panel(person_column, people, (name,), schedule)
    raise InputError(
        f"data.occasions: {name!r} does not vary within any {next(iter(candidates))!r}. "
        "Name the column of the waves, visits or items."
    )


def _iterate_panels(
    model: Model, table: Table, roles: ColumnRoles, person_column: str, people: Ints
) -> Iterator[Panel]:
    """Yield a panel for each smallest set of the model's columns that no person has twice."""
    sizes = np.bincount(people)
    if roles.items and ITEM in table:
        values = _encode_occasions(table, roles, ITEM)
        if _count_pairs(people, values) == len(people) and sizes.max() > 1:
            yield Panel(person_column, people, (ITEM,), Schedule.from_values(people, values))
            return
    if (sizes > 1).mean() < _MIN_REPEATED_SHARE:
        return
    # Of two crossed factors, the people are the one with more levels.
    factors = [name for name, ids in model.encoder.factor_labels.items() if len(ids) < len(sizes)]
    largest_rows, crossable = np.flatnonzero(people == sizes.argmax()), []
    for name in sorted({*model.encoder.inputs, *factors}):
        value_count = table[name].iloc[largest_rows].nunique()
        if 1 < value_count < len(largest_rows):
            crossable.append(name)
        if 2 * value_count < len(largest_rows):
            continue  # spares a pass over all the rows
        values = _encode_occasions(table, roles, name)
        if _count_pairs(people, values) < (1 - _MAX_DUPLICATE_SHARE) * len(people):
            continue
        schedule = _build_schedule(model, table, name, people, values)
        panel = Panel(person_column, people, (name,), schedule, schedule.is_evident)
        is_exact = _count_pairs(schedule.occasions, values) == len(schedule.attendance)
        if _is_time(model, table, name) and has_shared_baseline(people, values):
            yield panel if len(schedule.scheduled) else replace(panel, is_evident=True)
        elif len(schedule.scheduled) and (is_exact or _is_shifted(people, values, schedule)):
            yield panel
    if len(crossable) <= _MAX_CROSSED_CANDIDATES:
        yield from _iterate_crossed_panels(table, roles, person_column, people, crossable)


def _iterate_crossed_panels(
    table: Table, roles: ColumnRoles, person_column: str, people: Ints, names: list[str]
) -> Iterator[Panel]:
    """Yield the first combination of `names`, such as wave and item, that no person has twice."""
    largest_rows = np.flatnonzero(people == np.bincount(people).argmax())
    if not names or table.cells[names].iloc[largest_rows].duplicated().any():
        return
    names = sorted(names, key=lambda name: table[name].dtype != float)  # time varies slowest
    values = {name: _encode_occasions(table, roles, name) for name in names}
    for count in range(2, _MAX_CROSSED_COLUMNS + 1):
        for columns in combinations(names, count):
            codes = find_distinct_rows(np.column_stack([values[name] for name in columns]))[1]
            if _count_pairs(people, codes) == len(people):
                if (schedule := Schedule.from_values(people, codes)).is_evident:
                    yield Panel(person_column, people, columns, schedule)
                return


def _build_schedule(
    model: Model, table: Table, name: str, people: Ints, values: Floats
) -> Schedule:
    """Return the schedule of the column `name`, whose encoded `values` are times or levels."""
    build = Schedule.from_times if _is_time(model, table, name) else Schedule.from_values
    return build(people, values)


def _is_time(model: Model, table: Table, name: str) -> bool:
    """Return whether the column `name` is numeric, and the model takes any value of it."""
    encoder = model.encoder
    return table[name].dtype == float and name not in {*encoder.levels, *encoder.factor_labels}


def _is_shifted(people: Ints, times: Floats, schedule: Schedule) -> bool:
    """Return whether each occasion is exactly one time after the person's first."""
    elapsed = pd.Series(times - compute_first_times(people, times))
    by_occasion = elapsed.groupby(schedule.occasions)
    return bool((by_occasion.max() - by_occasion.min()).max() < 1e-6 * np.ptp(times))


def _encode_occasions(table: Table, roles: ColumnRoles, name: str) -> Floats:
    """Return numbers that put the column `name` in order of time.

    Text keeps the order of the items or of data.categorical. Without one, the most frequent level
    comes first, which is the order of time under dropout.
    """
    if table[name].dtype == float:
        return table.get_numbers(name)
    codes, levels = pd.factorize(table[name], sort=True)
    labels = pd.Series(list(map(format_label, levels)))
    if (numbers := pd.to_numeric(labels, errors="coerce")).notna().all() and numbers.is_unique:
        return numbers.to_numpy(dtype=np.float64)[codes]
    if (roles.items and name == ITEM) or len(roles.get_declared_levels(name)) > 1:
        return codes.astype(np.float64)
    order = np.lexsort([labels.to_numpy(dtype=str), -np.bincount(codes)])
    return np.argsort(order).astype(np.float64)[codes]


def _count_pairs(indices: Ints, values: Floats | Ints) -> int:
    """Return the number of distinct pairs of an index and a value."""
    return len(pd.unique(indices * len(values) + pd.factorize(values)[0]))
