import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from hibermimo.diagnostics.draws import flatten_dataset, read_draws
from hibermimo.errors import InputError


def build_cmdstan_csv(start=0, draws=10, warmup=0, thin=1, adapted=True, last="beta.2.1"):
    def format_rows(values):
        return "".join(f"{-value},0.9,{value},{value + 0.5}\n" for value in values)

    return (
        "# method = sample (Default)\n#   sample\n"
        f"#     num_samples = {draws}\n#     num_warmup = {warmup or 1000}\n"
        f"#     save_warmup = {'true' if warmup else 'false (Default)'}\n#     thin = {thin}\n"
        f"lp__,accept_stat__,sigma,{last}\n"
        + format_rows(range(900, 900 + warmup, thin))
        + ("# Adaptation terminated\n# Step size = 0.9\n" if adapted else "")
        + format_rows(range(start, start + draws, thin))
        + "# \n#  Elapsed Time: 0.01 seconds (Warm-up)\n"
    )


def build_indexed_csv(chains=(1, 2), draws=10):
    rows = (f"{c},{d},{100 * c + d}\n" for c in chains for d in range(1, draws + 1))
    return "chain,draw,mu\n" + "".join(rows)


@pytest.fixture
def read(tmp_path):
    def read_texts(*texts):
        paths = [tmp_path / f"{letter}.csv" for letter in "abc"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_draws(paths)

    return read_texts


@pytest.fixture
def posterior(rng):
    return xr.Dataset(
        {
            "sigma": (("chain", "draw"), rng.normal(size=(2, 10))),
            "beta": (("term", "draw", "chain", "part"), rng.normal(size=(2, 10, 2, 3))),
        },
        coords={"term": ["Intercept", "job[trader]"], "part": [1, 2, 3]},
    )


def save_netcdf(dataset, directory, group="posterior"):
    dataset.to_netcdf(directory / "fit.nc", group=group, engine="h5netcdf")
    return [directory / "fit.nc"]


def test_cmdstan_files_are_chains(read):
    draws, names = read(build_cmdstan_csv(0), build_cmdstan_csv(50))
    assert names == ["lp__", "sigma", "beta[2,1]"]
    assert_array_equal(draws[..., 2], [np.arange(10) + 0.5, np.arange(50, 60) + 0.5])


@pytest.mark.parametrize("adapted", [True, False])
@pytest.mark.parametrize("thin", [1, 3])
def test_saved_warmup_is_dropped(read, adapted, thin):
    draws, _ = read(build_cmdstan_csv(draws=31, warmup=7, thin=thin, adapted=adapted))
    assert_array_equal(draws[0, :, 1], np.arange(0, 31, thin))


def test_cmdstan_may_write_non_finite_values(read):
    draws, _ = read(build_cmdstan_csv().replace(",3.5", ",nan").replace(",4.5", ",-inf"))
    assert_array_equal(draws[0, 2:5, 2], [2.5, np.nan, -np.inf])


def test_a_table_may_come_in_any_order_with_row_labels(read, rng):
    expected = rng.normal(size=(11, 12, 2))
    index = pd.MultiIndex.from_product([range(11), range(12)], names=["chain", "draw"])
    frame = pd.DataFrame(expected.reshape(-1, 2), index, ["b[1,2]", "a.1"]).reset_index()
    text = frame.sample(frac=1, random_state=1).to_csv(lineterminator="\r\n")
    draws, names = read("\ufeff" + text)
    assert names == ["b[1,2]", "a.1"]
    assert_array_equal(draws, expected)


def test_tables_are_pooled_and_matched_by_column_name(read):
    first = "chain,draw,a,b\n" + "".join(f"2,{draw},1,2\n" for draw in range(8))
    second = "b,a,draw,chain\n" + "".join(f"4,3,{draw},1\n" for draw in range(8))
    draws, names = read(first, second)
    assert names == ["a", "b"]
    assert_array_equal(draws[:, 0], [[3, 4], [1, 2]])


@pytest.mark.parametrize("header", ['".chain",".iteration",".draw"', "chain__,iter__,draw__"])
def test_tables_of_posterior_and_cmdstanpy(read, header):
    rows = "".join(f"{row // 8},{row % 8},{row},{row}\n" for row in range(16))
    draws, names = read(f"{header},mu\n{rows}")
    assert names == ["mu"]
    assert_array_equal(draws, np.arange(16).reshape(2, 8, 1))


def test_gzip_complete_and_truncated(tmp_path):
    path, packed = tmp_path / "draws.csv.gz", gzip.compress(build_indexed_csv().encode())
    path.write_bytes(packed)
    assert read_draws([path])[0][1, 9, 0] == 210
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match=r"draws\.csv\.gz cannot be read"):
        read_draws([path])


STAN, TABLE = build_cmdstan_csv(), build_indexed_csv()
BAD_FILES = [
    ([], "No file"),
    ([""], "a.csv holds no draws"),
    (["chain,draw,mu\n"], "a.csv holds no draws"),
    ([b"\xff\xfe\x00c"], "a.csv is neither UTF-8"),
    ([TABLE.replace("draw", "step")], "a.csv has no column 'draw'"),
    ([TABLE.replace("103", "high")], "a.csv, row 4, column 'mu': 'high' is not a number"),
    ([TABLE.replace("103", "")], "a.csv, row 4, column 'mu': the cell is blank"),
    ([TABLE.replace("103", "nan")], "a.csv, row 4, column 'mu': 'nan'"),
    ([TABLE.replace("1,3,", ",3,")], "a.csv, row 4, column 'chain'"),
    ([TABLE.replace("103", "1,03")], "a.csv, row 4: 4 cells, but the header has 3"),
    ([TABLE.replace("1,3,", "1,2,")], "a.csv, row 4: chain 1, draw 2 is already in .*row 3"),
    ([TABLE, TABLE], "b.csv, row 2: chain 1, draw 1 is already in .*a.csv, row 2"),
    ([TABLE.replace("2,3,203\n", "")], "a.csv, chain 2 has 9 draws, but .*chain 1 has 10"),
    ([TABLE.replace("mu", "chain")], "a.csv, row 1: 2 columns are named 'chain'"),
    ([TABLE.replace("mu", "")], "a.csv, row 1: column 3 has no name"),
    (["chain,draw\n1,1\n"], "a.csv has no parameters"),
    ([build_indexed_csv(draws=7)], "has 7 draws, and the diagnostics need at least 8"),
    ([STAN, build_cmdstan_csv(draws=9)], "b.csv has 9 draws, but .*a.csv has 10"),
    ([STAN, build_cmdstan_csv(last="tau")], r"b.csv and .*a.csv .* 'beta\[2,1\]', 'tau'"),
    ([STAN.replace(",3.5", ",x")], "a.csv, row 13, column 'beta.2.1': 'x'"),
    ([STAN[: STAN.index("-9,")]], "a.csv is truncated at row 18, with 9 draws .* the 10"),
    ([STAN[: STAN.index(",9,9.5")]], "a.csv, row 19: .*truncated at column 'accept_stat__'"),
    ([STAN[: STAN.index("9.5") + 1]], "a.csv is truncated at row 19"),
    ([STAN.replace("= sample", "= variational")], "a.csv comes from .*'variational'"),
    (["lp__\n" + "1\n" * 10, TABLE.replace("mu", "lp__")], "Give files of one kind"),
]


@pytest.mark.parametrize(("texts", "message"), BAD_FILES, ids=[case[1] for case in BAD_FILES])
def test_bad_files_are_named(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def test_bad_paths_are_named(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(InputError, match=r"a\.csv does not exist"):
        read_draws([path])
    with pytest.raises(InputError, match="is a directory"):
        read_draws([tmp_path])
    path.write_text(STAN)
    with pytest.raises(InputError, match="given twice"):
        read_draws([path, path])


def test_flatten_keeps_variable_order_then_c_order(posterior):
    draws, names = flatten_dataset(posterior)
    terms = ("Intercept", "job[trader]")
    assert names == ["sigma", *(f"beta[{term},{part}]" for term in terms for part in (1, 2, 3))]
    assert_array_equal(draws[..., 0], posterior["sigma"])
    assert_array_equal(draws[..., 4], posterior["beta"].sel(term="job[trader]", part=1).T)


def test_flatten_takes_empty_unlabelled_and_integer_variables():
    counts = np.arange(12).reshape(2, 3, 2)
    dataset = xr.Dataset(
        {
            "unused": (("chain", "draw", "none"), np.empty((2, 3, 0))),
            "count": (("chain", "draw", "cell"), counts),
        }
    )
    draws, names = flatten_dataset(dataset)
    assert names == ["count[0]", "count[1]"]
    assert_array_equal(draws, counts.astype(float), strict=True)


def test_netcdf(posterior, tmp_path):
    draws, names = read_draws(save_netcdf(posterior, tmp_path))
    assert names == flatten_dataset(posterior)[1]
    assert_array_equal(draws, flatten_dataset(posterior)[0])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data.rename(draw="step"), "'sigma' lacks the dimension"),
        (lambda data: data.assign(sigma=data["sigma"].astype(str)), "'sigma' does not hold real"),
        (lambda data: data.assign_coords(part=[1, 1, 2]), "occurs twice"),
        (lambda data: data.where((data["chain"] == 0) | (data["draw"] < 9)), "chain 2, draw 10"),
        (lambda data: data.isel(draw=slice(3)), "has 3 draws"),
        (lambda data: data.drop_vars(["sigma", "beta"]), "no variables"),
    ],
)
def test_bad_netcdf_is_named(posterior, tmp_path, corrupt, message):
    with pytest.raises(InputError, match=rf"fit\.nc.*{message}"):
        read_draws(save_netcdf(corrupt(posterior), tmp_path))


def test_netcdf_without_a_posterior_or_truncated(posterior, tmp_path):
    [path] = save_netcdf(posterior, tmp_path, group="prior")
    with pytest.raises(InputError, match=r"fit\.nc: There is no group 'posterior'"):
        read_draws([path])
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"fit\.nc is truncated"):
        read_draws([path])
