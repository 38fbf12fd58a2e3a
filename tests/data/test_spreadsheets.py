import pandas as pd

from hibermimo.spreadsheets import read_csv, write_csv


def test_formula_like_text_is_escaped_and_round_trips(tmp_path):
    texts = ["=1+1", "+cmd", "-x", "@sum", "'quoted", "-3", "007", "NA", "", "a,\nb"]
    frame = pd.DataFrame({"term": texts, "=kind": pd.Categorical(texts), "estimate": -0.5})
    write_csv(tmp_path / "t.csv", frame)
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    escaped = ["'=1+1", "'+cmd", "'-x", "'@sum", "''quoted", *texts[5:]]
    assert raw.to_dict("list") == {"term": escaped, "'=kind": escaped, "estimate": ["-0.5"] * 10}
    assert read_csv(tmp_path / "t.csv", ["term", "=kind"]).to_dict() == frame.to_dict()
