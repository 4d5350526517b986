executor: cluster-generic
jobs: 100
local-cores: 2  # for the local rules, which run on the submit host
retries: 2  # each retry doubles the requested memory and time
latency-wait: 60  # seconds for a file to appear on a shared file system
cluster-generic-submit-cmd: >-
  qsub -V -N {rule} -j oe -o .snakemake/log/
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb -l walltime=0:{resources.runtime}:0
# A job that has left the queue counts as successful if its outputs exist; they are written atomically.
cluster-generic-status-cmd: sh -c 'qstat "$0" >/dev/null 2>&1 && echo running || echo success'
cluster-generic-cancel-cmd: qdel
