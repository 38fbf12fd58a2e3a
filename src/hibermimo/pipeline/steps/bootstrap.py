"""Compute one batch of replicates of a bootstrap likelihood-ratio test."""

import pandas as pd

from hibermimo.comparison.bootstrap import BootstrapTest
from hibermimo.fitting.storage import load_result
from hibermimo.model.storage import load_encoded
from hibermimo.pipeline.context import JobContext
from hibermimo.spreadsheets import write_csv
from hibermimo.study.latent_classes import find_bootstrap_pairs


def run_bootstrap(job: JobContext) -> None:
    """Write the likelihood-ratio statistic of each replicate in the batch."""
    name, batch, study = job.model_name, int(job.wildcards["batch"]), job.study
    null_name, replicates = find_bootstrap_pairs(study.models)[name], study.compare.batches[batch]
    null_maximum = load_result(job.results.get_model_directory(null_name)).maximum
    assert null_maximum is not None
    null = load_encoded(job.results.get_encoded_directory(null_name))
    alternative = load_encoded(job.results.get_encoded_directory(name))
    statistics = BootstrapTest(null, alternative, null_maximum, study.seed).simulate_statistics(
        replicates
    )
    table = pd.DataFrame({"replicate": replicates, "statistic": statistics})
    write_csv(job.staging.get_bootstrap_path(name, batch), table)
