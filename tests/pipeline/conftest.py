import shutil

import pytest
from studies import (
    LIKELIHOOD_STUDY,
    paper_checkout,  # noqa: F401
    parse_finished_jobs,
    run_forked,
    write_study,
)


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory):
    """LIKELIHOOD_STUDY after `hibermimo run --no-paper`. Do not modify it."""
    directory = write_study(tmp_path_factory.mktemp("finished"), LIKELIHOOD_STUDY)
    jobs = parse_finished_jobs(run_forked(directory, "--no-paper", "--cores", "1").stderr)
    model_steps = ("encode", "fit", "diagnose", "answer")
    assert jobs == {"preprocess study", "compare study", "provenance study"} | {
        f"{step} {model}" for step in model_steps for model in ("small", "large")
    }
    return directory


@pytest.fixture
def study_copy(finished_study, tmp_path):
    """A copy of `finished_study`, at a path with characters that patterns and shells interpret."""
    return shutil.copytree(finished_study, tmp_path / "moved {é} $x")
