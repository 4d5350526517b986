scheduler: greedy  # the ILP scheduler takes minutes for thousands of jobs
keep-going: true  # independent jobs continue after a failure
rerun-incomplete: true
nolock: true  # the workflow takes its own lock, which does not outlive a killed run
quiet: [reason, host]
