# Needs the `slurm` extra. docs/cluster.md shows how to name partitions and an account.
__use_yte__: true
__definitions__:
  - from subprocess import getstatusoutput

executor: slurm
jobs: 100
local-cores: 2
# Each retry doubles a job's memory and time.
retries: 2
# No job asks for more minutes than this, which must fit your partitions' time limit.
resources:
  runtime: 1440
set-resource-scopes:
  runtime: local
keep-going: true
latency-wait: 60
# squeue forgets a job five minutes after its end, and sacct fails on a cluster that keeps no accounts.
slurm-status-command: ?"squeue" if getstatusoutput("sacct --jobs 1")[0] else "sacct"
