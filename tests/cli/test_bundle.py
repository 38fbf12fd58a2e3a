"""An author's notebook in the article, and the archive that rebuilds it. The data are simulated."""

import os
import re
import shlex
import shutil
import signal
import zipfile
from functools import partial

import pandas as pd
import psutil
from documents import read_document_text, remove_whitespace
from studies import (
    assert_processes_exit,
    call_in_fork,
    read_results,
    replace_text,
    start_fork,
    wait_for_descendant,
    wait_for_exit,
)

from hibermimo.cli.main import main

RESULTS = "results/study"


def bundle_study(checkout, archive, *options):
    """Run `hibermimo bundle` on the checkout's study, and return the exit status."""
    paths = ["--results", str(checkout / RESULTS), "--out", str(archive)]
    return main(["bundle", str(checkout / "config/study.yaml"), *paths, *options])


def test_an_authors_notebook_runs_only_on_request(paper_checkout, tmp_path):
    arguments = ["run", str(paper_checkout / "config/study.yaml"), "--out", "out"]
    process = call_in_fork(partial(main, arguments), tmp_path)
    assert process.returncode == 2 and "add --run-notebooks" in process.stderr


def test_a_notebook_becomes_a_section(paper_checkout):
    text = remove_whitespace(read_document_text(paper_checkout / RESULTS / "paper.pdf"))
    effect = pd.read_csv(paper_checkout / RESULTS / "models/only/answers/effects.csv").iloc[1]
    for phrase in (
        "such as the 300 rows, and refer to Table 3.",
        "Of the 1 fits, 1 can be interpreted.",
        f"only job b a {effect.estimate:.1f}".replace("-", "−"),
        "Figure 3. Predictive checks of the first",
    ):
        assert remove_whitespace(phrase) in text, phrase
    assert "read_csv" not in text


def test_an_edited_copy_of_a_bundled_notebook_replaces_it(paper_checkout):
    text = remove_whitespace(read_document_text(paper_checkout / RESULTS / "paper.pdf"))
    assert remove_whitespace("It has 12 groups.") in text and "classified" not in text


def is_notebook_kernel(process):
    return "ipykernel_launcher" in process.cmdline()


def is_quarto(process):
    return process.name() == "deno"


def test_the_unpacked_archive_rebuilds_the_same_bytes_despite_kills(paper_checkout, tmp_path):
    assert bundle_study(paper_checkout, tmp_path / "all.zip") == 0
    directory = tmp_path / "résultats {1}"
    shutil.unpack_archive(tmp_path / "all.zip", directory)
    (command,) = re.findall(
        r"^    hibermimo (run .*)$", (directory / "README.md").read_text(), re.M
    )
    rebuild = partial(main, shlex.split(command))
    expected = read_results(paper_checkout / RESULTS)

    for predicate, stop_signal in [
        (is_notebook_kernel, signal.SIGINT),
        (is_quarto, signal.SIGKILL),
    ]:
        with (tmp_path / "console.txt").open("w") as console:
            driver = start_fork(rebuild, directory, console, console)
        wait_for_descendant(driver.pid, predicate)
        descendants = psutil.Process(driver.pid).children(recursive=True)
        os.kill(driver.pid, stop_signal)
        assert wait_for_exit(driver) != 0
        assert_processes_exit(descendants)
        assert read_results(directory / "rebuilt").items() < expected.items()

    process = call_in_fork(rebuild, directory)
    assert process.returncode == 0, process.stderr
    assert read_results(directory / "rebuilt") == expected
    published = read_results(directory / "published")
    assert published == {name: expected[name] for name in expected if "models/" not in name}
    assert {"paper.pdf", "tables/models.csv"} < set(published)


def test_without_data_the_archive_has_no_row_and_no_group_name(paper_checkout, tmp_path):
    assert bundle_study(paper_checkout, tmp_path / "open.zip", "--no-data") == 0
    with zipfile.ZipFile(tmp_path / "open.zip") as archive:
        names = archive.namelist()
        texts = {
            name: archive.read(name) for name in names if name.endswith((".csv", ".svg", ".md"))
        }
    assert "published/paper.pdf" in names
    assert not any(re.search(r"supplement|-groups\.|-checks\.(svg|p..)", name) for name in names)
    assert "published/tables/models.csv" in texts and b"study/data/rows.csv" in texts["README.md"]
    assert not any(b"g003" in text for text in texts.values())


def test_an_archive_that_would_not_rebuild_is_rejected(paper_checkout, tmp_path, capsys):
    checkout = shutil.copytree(paper_checkout, tmp_path / "copy")

    def assert_refused(archive_name, message):
        assert bundle_study(checkout, tmp_path / archive_name) == 2
        assert message in capsys.readouterr().err

    (tmp_path / "mine.zip").write_text("mine")
    assert_refused("mine.zip", "exists already")
    (checkout / RESULTS / "tables/models.csv").write_text("edited")
    assert_refused("a.zip", "was edited")
    replace_text(checkout / "config/section.py", "Effects in", "All effects in")
    assert_refused("a.zip", "has changed since")
    assert (tmp_path / "mine.zip").read_text() == "mine" and not (tmp_path / "a.zip").exists()
