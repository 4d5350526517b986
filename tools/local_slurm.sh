#!/usr/bin/env bash
# A one-node Slurm that listens on loopback only, for trying config/slurm. Needs root, and Debian's slurm-wlm and munge.
#   tools/local_slurm.sh start DIRECTORY [CORES]; . DIRECTORY/environment; ...; tools/local_slurm.sh stop DIRECTORY
set -euo pipefail
usage="usage: $0 start|stop DIRECTORY [CORES]"
directory=$(realpath -m "${2:?$usage}")
export SLURM_CONF=$directory/slurm.conf

start_slurm() {
    local host
    host=$(hostname -s)
    mkdir -p "$directory"/{bin,state,spool}
    cat >"$SLURM_CONF" <<EOF
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$directory/munge.socket
StateSaveLocation=$directory/state
SlurmdSpoolDir=$directory/spool
SlurmctldPidFile=$directory/slurmctld.pid
SlurmdPidFile=$directory/slurmd.pid
SlurmctldLogFile=$directory/slurmctld.log
SlurmdLogFile=$directory/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
NodeName=$host NodeAddr=127.0.0.1 CPUs=$1 RealMemory=16000
PartitionName=local Nodes=ALL Default=YES State=UP
EOF
    # Snakemake removes SLURM_CONF inside a job, and srun would then look for its controller in DNS.
    printf '#!/bin/bash\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$directory/bin/srun"
    chmod +x "$directory/bin/srun"
    printf 'export SLURM_CONF=%q PATH=%q:$PATH\n' "$SLURM_CONF" "$directory/bin" >"$directory/environment"

    trap stop_slurm EXIT
    mungekey --create --force --keyfile "$directory/munge.key"
    munged --key-file "$directory/munge.key" --socket "$directory/munge.socket" \
        --pid-file "$directory/munged.pid" --log-file "$directory/munged.log" --seed-file "$directory/munged.seed"
    slurmctld
    slurmd
    timeout 30 bash -c 'until [ "$(sinfo --noheader --format %T)" = idle ]; do sleep 0.5; done'
    trap - EXIT
}

stop_slurm() {
    [ ! -f "$directory/slurmd.pid" ] || scancel --user root || true
    for daemon in slurmd slurmctld munged; do
        if [ -f "$directory/$daemon.pid" ]; then
            pid=$(cat "$directory/$daemon.pid")
            kill "$pid" && timeout 20 tail --pid "$pid" --sleep-interval 0.2 --follow /dev/null || true
            rm -f "$directory/$daemon.pid"
        fi
    done
}

case $1 in
    start) start_slurm "${3:-$(nproc)}" ;;
    stop) stop_slurm ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
