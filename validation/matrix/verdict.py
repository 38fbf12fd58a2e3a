"""Judge the records against the limits, and format the matrix."""

from dataclasses import dataclass

import pandas as pd

from validation.matrix.designs import DESIGNS
from validation.matrix.families import FAMILIES
from validation.matrix.limits import FAMILYWISE_LEVEL, MAX_NOT_OK_SHARE, compute_p_value
from validation.matrix.outputs import OUTPUTS
from validation.matrix.simulation import CORRECT, ERROR, EXCEPTION, NO_VALUE, NOT_OK

_CELL_KEYS = ["output", "design", "family"]


@dataclass(frozen=True)
class _CellPart:
    """One family's records in one cell."""

    output: str
    design: str
    records: pd.DataFrame

    def judge_quantities(self):
        """Yield a row for each quantity, whose `failure` is empty if it passes."""
        records, output = self.records, OUTPUTS[self.output]
        is_refused = self.design in output.refused_designs
        counts = {
            "replicates": records["replicate"].nunique(),
            "not_ok": self._count_replicates(NOT_OK),
            "no_value": self._count_replicates(NO_VALUE),
        }
        failure = self._find_failure(counts, is_refused)
        quantities = records[records["status"].isin([CORRECT, ERROR])].groupby(
            "quantity", sort=False
        )
        if not len(quantities):
            yield counts | {"quantity": "", "rate": float("nan"), "failure": failure}
        for quantity, rows in quantities:
            error_count = int((rows["status"] == ERROR).sum())
            p_value = compute_p_value(error_count, len(rows), rows["is_conservative"].all())
            threshold = self._compute_level() / len(quantities)
            rate = 1 - error_count / len(rows) if output.is_interval else error_count / len(rows)
            miss = f"{quantity}: {rate:.1%} of {len(rows)}" if p_value < threshold else ""
            yield counts | {
                "quantity": quantity,
                "values": len(rows),
                "errors": error_count,
                "rate": rate,
                "p_value": p_value,
                "threshold": threshold,
                "failure": "; ".join(filter(None, [failure, miss])),
            }

    def _find_failure(self, counts, is_refused):
        """Describe a failure other than an error rate, or return an empty string."""
        if self._count_replicates(EXCEPTION):
            return self._describe_status("an exception", EXCEPTION)
        if is_refused and self._count_replicates(CORRECT, ERROR):
            return self._describe_status("a value despite the declared refusal", CORRECT, ERROR)
        if not is_refused and counts["no_value"]:
            return self._describe_status("an undeclared refusal", NO_VALUE)
        if counts["not_ok"] > MAX_NOT_OK_SHARE * counts["replicates"]:
            return self._describe_status("a fit that is not ok", NOT_OK)
        return ""

    def _describe_status(self, description, *statuses):
        first = self.records[self.records["status"].isin(statuses)].iloc[0]
        return (
            f"{description} in {self._count_replicates(*statuses)} replicate(s), first in "
            f"number {first['replicate']} ({first['message'] or first['quantity']})"
        )

    def _count_replicates(self, *statuses):
        return self.records.loc[self.records["status"].isin(statuses), "replicate"].nunique()

    def _compute_level(self):
        """Return this part's share of the level, which is the same in a partial run."""
        family_count = sum(self.output in f.list_outputs(self.design) for f in FAMILIES.values())
        return FAMILYWISE_LEVEL / (len(OUTPUTS) * len(DESIGNS)) / family_count


def judge_records(records):
    """Return a row for each quantity in each cell, with its `rate` and any `failure`."""
    return pd.DataFrame(
        dict(zip(_CELL_KEYS, keys, strict=True)) | row
        for keys, part in records.groupby(_CELL_KEYS, sort=False)
        for row in _CellPart(*keys[:2], part).judge_quantities()
    )


def format_report(quantities):
    """Return the Markdown matrix of `judge_records`'s table, followed by its failures."""
    cells = dict(list(quantities.groupby(["output", "design"])))
    lines = [f"| Output | Rate, % | {' | '.join(DESIGNS)} |", "|---|---|" + "---|" * len(DESIGNS)]
    for name, output in OUTPUTS.items():
        texts = [_format_cell(cells.get((name, design))) for design in DESIGNS]
        rate = "Covered" if output.is_interval else "Rejected"
        lines.append(f"| {name} | {rate} | {' | '.join(texts)} |")
    failures = quantities.loc[quantities["failure"] != "", [*_CELL_KEYS, "failure"]]
    if len(failures):
        lines += ["", "Failures:", ""]
        lines += ["- {}, {}, {}: {}".format(*row) for row in failures.drop_duplicates().to_numpy()]
    return "\n".join(lines) + "\n"


def _format_cell(rows):
    """Return the range of the quantities' rates, and the replicates that gave none."""
    if rows is None:
        return "not run"
    rates, families = 100 * rows["rate"].dropna(), rows.drop_duplicates("family")
    if rates.empty:
        text = "refused" if families["no_value"].any() else "no value"
    else:
        text = " to ".join(dict.fromkeys([f"{rates.min():.1f}", f"{rates.max():.1f}"]))
        if no_value_count := families["no_value"].sum():
            text += f" ({no_value_count} without a value)"
    if not_ok_count := families["not_ok"].sum():
        text += f" ({not_ok_count} not ok)"
    return f"**{text}: FAILS**" if (rows["failure"] != "").any() else text
