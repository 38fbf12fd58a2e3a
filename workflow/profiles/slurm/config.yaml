# Account and partition go after `--`: --default-resources slurm_account=A slurm_partition=P
executor: slurm
jobs: 100
# The maximum threads of one job. Without it, the submitting machine's cores are the limit.
cores: 64
local-cores: 2
retries: 2
latency-wait: 30
# squeue answers on clusters with and without accounting.
slurm-status-command: squeue
