"""The Snakemake workflow's logic: the job plan, digests, job execution and output files."""
