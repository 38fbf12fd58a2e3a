import logging
from dataclasses import replace

import pytest

from hibermimo.pipeline.processes import reduce_garbage_collection


def pytest_configure():
    reduce_garbage_collection()


def pytest_addoption(parser):
    parser.addoption("--chains", type=int, default=0, help="shift every sampler's seed by this")


@pytest.fixture(autouse=True)
def library_logging():
    """Reset the logger, since the command line's handlers would hide later tests' messages."""
    yield
    log = logging.getLogger("hibermimo")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture(scope="session", autouse=True)
def seed_shift(request):
    """The value of `--chains`: the same data get other chains, as on another processor."""
    from hibermimo.engines.stan import sampler

    shift, run_sampler = request.config.getoption("--chains"), sampler.run_sampler

    def run_with_shifted_seed(job):
        return run_sampler(replace(job, seed=job.seed ^ shift))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampler, "run_sampler", run_with_shifted_seed)
        yield shift
