executor: slurm
jobs: 100
local-cores: 2  # for the local rules, which run on the submit host
retries: 2  # each retry doubles the requested memory and time
latency-wait: 60  # seconds for a file to appear on a shared file system
# default-resources:
#   slurm_account: ACCOUNT
#   slurm_partition: PARTITION
