# Needs the `slurm` extra. docs/cluster.md shows how to name partitions and an account.
executor: slurm
jobs: 100
local-cores: 2
# Each retry doubles a job's memory and time.
retries: 2
keep-going: true
latency-wait: 60
# The default, sacct, waits for ever on a cluster that keeps no accounts.
slurm-status-command: squeue
