"""The tutorial's commands, run by the installed wheel in a directory outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd

import hibermimo
from hibermimo.files import PACKAGE_DIRECTORY
from hibermimo.toolchain import ensure_tool_prefix

ROOT = Path(__file__).parents[2]


def run_program(*command, **options):
    """Run a command that must succeed, and return its standard output."""
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def copy_numba_cache(installed_package):
    """Give the installed package the checkout's compiled kernels, if their sources are equal."""
    for cache_file in PACKAGE_DIRECTORY.rglob("__pycache__/*.nb[ic]"):
        source = cache_file.parents[1] / f"{cache_file.name.partition('.')[0]}.py"
        installed_source = installed_package / source.relative_to(PACKAGE_DIRECTORY)
        if installed_source.exists() and installed_source.read_bytes() == source.read_bytes():
            # Numba validates its cache by the source's modification time.
            shutil.copystat(source, installed_source)
            shutil.copy(cache_file, installed_package / cache_file.relative_to(PACKAGE_DIRECTORY))


def test_installed_wheel_runs_the_tutorial(tmp_path):
    prefix_directory, directory, cache = (
        tmp_path / "venv",
        tmp_path / "my study",
        tmp_path / "cache",
    )
    # Borrowing this environment's libraries avoids their download. The wheel comes before them.
    venv.create(prefix_directory, system_site_packages=True, symlinks=True)
    python, offline = prefix_directory / "bin" / "python", ("--no-deps", "--no-index")
    run_program(
        sys.executable, "-m", "pip", "wheel", *offline, "--no-build-isolation", "-w", tmp_path, ROOT
    )
    run_program(
        python, "-m", "pip", "install", *offline, "--ignore-installed", *tmp_path.glob("*.whl")
    )
    copy_numba_cache(next(prefix_directory.glob("lib/python*/site-packages/hibermimo")))
    shutil.copytree(ROOT / "docs" / "tutorial", directory)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": f"{prefix_directory / 'bin'}{os.pathsep}{os.defpath}",
        "CONDA_PREFIX": str(ensure_tool_prefix("quarto")),
        "HIBERMIMO_CACHE": str(cache),
    }
    options = {"cwd": directory, "env": environment}
    assets = run_program(
        python,
        "-c",
        "from hibermimo.files import ASSETS_DIRECTORY; print(ASSETS_DIRECTORY)",
        **options,
    ).strip()
    assert (
        Path(assets).is_relative_to(prefix_directory.resolve())
        and Path(assets, "stan/rows.stan").exists()
    )

    page, output = (ROOT / "docs" / "tutorial.md").read_text(), ""
    for kind, block in re.findall(r"^```(sh|text)\n(.*?)^```", page, re.S | re.M):
        if kind == "sh":
            output = run_program("sh", "-ec", block, **options)
        else:
            for line in block.splitlines():
                assert line.removesuffix(" ...") in output

    results = directory / "results" / "study"
    assert (results / "paper.pdf").read_bytes().startswith(b"%PDF")
    text = " ".join(unescape(re.sub("<[^>]*>", "", (results / "paper.html").read_text())).split())
    assert "what helps 358 simulated pupils in 12 schools" in text
    assert not list(cache.rglob("*.stan")), "likelihood fits must compile nothing"

    # The same rows, cleaned by pandas, give the same fit in Python.
    clean = pd.read_csv(
        directory / "pupils.csv",
        sep=";",
        decimal=",",
        header=2,
        keep_default_na=False,
        na_values=[""],
    ).dropna()
    clean = clean.assign(y=clean.Passed.str[0].str.lower() == "y", t=clean.Tutoring.str.lower())
    keys = {"group": "School", "varying": "intercept", "categorical": {"t": "none"}, "method": "ml"}
    fit = hibermimo.fit(clean, outcome="y", predictors="`Study hours` + t", **keys)
    loaded = hibermimo.load(shutil.move(results / "models" / "multilevel", tmp_path / "moved"))
    assert len(fit.effects) and fit.effects.estimate.notna().all()
    np.testing.assert_allclose(loaded.effects.estimate, fit.effects.estimate, rtol=1e-6)
    assert hibermimo.compare(loaded, fit).bic.diff().abs().max() < 1e-6
