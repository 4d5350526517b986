executor: cluster-generic
jobs: 100
local-cores: 2  # for the local rules, which run on the submit host
retries: 2  # each retry doubles the requested memory and time
latency-wait: 60  # seconds for a file to appear on a shared file system
# Your site may have other names for `smp` and `mem_free`.
cluster-generic-submit-cmd: >-
  qsub -terse -V -cwd -S /bin/sh -N {rule} -j y -o .snakemake/log/
  -pe smp {threads} -l mem_free={resources.mem_mb}M -l h_rt=0:{resources.runtime}:0
# A job that has left the queue counts as successful if its outputs exist; they are written atomically.
cluster-generic-status-cmd: sh -c 'qstat -j "$0" >/dev/null 2>&1 && echo running || echo success'
cluster-generic-cancel-cmd: qdel
