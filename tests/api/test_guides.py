"""The guides' code runs and prints what they show, and their study files are valid."""

import re
from pathlib import Path

import pandas as pd
import pytest

from hibermimo.pipeline.inspection import read_inputs
from hibermimo.study.load import load_study

DOCS = Path(__file__).parents[2] / "docs"
NUMBER = re.compile(r"-?\d+\.\d+")


@pytest.mark.parametrize("name", ["multilevel", "trajectories", "small-areas"])
def test_user_guide_examples_run(name, capsys, tmp_path):
    page, namespace, printed = (DOCS / f"guide-{name}.md").read_text(), {}, ""
    blocks = re.findall(r"^```(python|text|yaml)\n(.*?)^```", page, re.S | re.M)
    assert {"python", "text"} <= {kind for kind, _ in blocks}
    for kind, block in blocks:
        if kind == "python":
            with pd.option_context("display.width", 120, "display.max_columns", 20):
                exec(block, namespace)
            printed = capsys.readouterr().out
        elif kind == "text":
            # Another processor gives other draws, which change the last digits.
            actual, expected = (list(map(float, NUMBER.findall(text))) for text in (printed, block))
            assert actual == pytest.approx(expected, rel=0.1, abs=0.05)
            assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", block).split()
        else:
            for table in re.findall(r"(\w+)\.csv", block):
                namespace[table].to_csv(tmp_path / f"{table}.csv", index=False)
            (tmp_path / "study.yaml").write_text(block)
            read_inputs(load_study(tmp_path / "study.yaml"))
