#!/usr/bin/env bash
# with-slurm.sh COMMAND...: run it, as root, beside a one-node Slurm that has one fake GPU.
# Its partitions, cpu and cards, allow 100 minutes. The rest is as Slurm's defaults have it.
# All of it lives in a network namespace with only loopback, so jobs are offline too.
set -euo pipefail
[ -n "${IN_NAMESPACE:-}" ] || exec env IN_NAMESPACE=1 unshare --net --mount "$0" "$@"
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # getaddrinfo ignores a host that has only 127.0.0.1.

state=$(mktemp -d)
host=$(hostname -s)
daemons=()
stop() {
    timeout 5 scancel -u root || true
    for ((i = ${#daemons[@]} - 1; i >= 0; i--)); do
        kill "${daemons[i]}" || true
        wait "${daemons[i]}" || true
    done
    umount /etc/slurm
    rm -rf "$state"
}
chmod 755 "$state"
mkdir "$state"/{saved,spool}
mount --bind "$state" /etc/slurm # SLURM_CONF wouldn't reach the srun inside a job.
trap stop EXIT

mungekey -c -k "$state/munge.key"
mknod "$state/gpu0" c 1 3 # A second /dev/null.
echo "Name=gpu File=$state/gpu0" >"$state/gres.conf"
cat >"$state/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.sock
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:1
PartitionName=cpu Nodes=ALL Default=YES State=UP MaxTime=100
PartitionName=cards Nodes=ALL State=UP MaxTime=100
CONF

munged -F -f --key-file "$state/munge.key" -S "$state/munge.sock" --pid-file "$state/munge.pid" \
    --seed-file "$state/munge.seed" >"$state/munge.log" 2>&1 &
daemons+=($!)
for _ in $(seq 50); do [ -S "$state/munge.sock" ] && break; sleep 0.1; done
for daemon in slurmctld slurmd; do
    "$daemon" -D >"$state/$daemon.log" 2>&1 &
    daemons+=($!)
done
for _ in $(seq 60); do [ "$(sinfo -h -o %t 2>/dev/null)" = idle ] && break; sleep 0.5; done
"$@"
