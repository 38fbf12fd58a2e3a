"""A study through a real sbatch. `make test-slurm` starts the Slurm that this needs."""

import subprocess

from studies import STUDY, read_results, run_study, write_study


def test_a_cluster_gives_the_local_results(tmp_path):
    text = STUDY + "compare: {folds: 2}\n"
    local, cluster = (write_study(tmp_path / name, text) for name in ("local", "on cluster"))
    run_study(local, "--no-paper")
    # This cluster remembers finished jobs for hours, so the checks can start at once.
    early_checks = [
        "--slurm-init-seconds-before-status-checks=2",
        "--seconds-between-status-checks=2",
    ]
    run_study(
        cluster, "--no-paper", "--profile", "slurm", "--", "--slurm-no-account", *early_checks
    )
    assert "models/bayes/estimates.csv" in read_results(local / "out")
    assert read_results(cluster / "out") == read_results(local / "out")

    listing = ["squeue", "--states=all", "--noheader", "--format=%T %C %k"]
    submitted = subprocess.check_output(listing, text=True).splitlines()
    assert all(job.startswith("COMPLETED") for job in submitted)
    cores = {
        rule: sorted(job.split()[1] for job in submitted if f"rule_{rule}_" in job)
        for rule in ("fit", "fold", "preprocess")
    }
    assert cores == {"fit": ["1", "2"], "fold": ["1", "1", "2", "2"], "preprocess": []}
