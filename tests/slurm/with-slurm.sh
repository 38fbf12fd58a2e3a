#!/usr/bin/env bash
# Run a command beside a one-node Slurm on loopback, then stop Slurm and remove its configuration.
# Needs Debian or Ubuntu, and root or sudo.
set -euo pipefail

# srun, inside a job, looks nowhere else.
conf=/etc/slurm/slurm.conf
if [ -e "$conf" ]; then
  echo "$conf exists. This test needs a machine on which Slurm is not configured." >&2
  exit 1
fi
root=()
[ "$(id -u)" = 0 ] || root=(sudo)
export PATH="$PATH:/usr/sbin"

if ! hash slurmctld slurmd sbatch munged 2>/dev/null; then
  "${root[@]}" apt-get update --quiet=2
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --yes \
    --no-install-recommends slurmctld slurmd slurm-client munge >/dev/null
fi

state=$(mktemp --directory /tmp/slurm.XXXXXX)
stop_slurm() {
  scancel --user "$(id -un)" 2>/dev/null || true
  for daemon in slurmd slurmctld munged; do
    if pid=$("${root[@]}" cat "$state/$daemon.pid" 2>/dev/null); then
      "${root[@]}" kill "$pid" || true
      timeout 15 tail --pid="$pid" --sleep-interval=0.2 --follow /dev/null || true
    fi
  done
  "${root[@]}" rm -rf "$conf" "$state"
}
trap stop_slurm EXIT

chmod 755 "$state"
(umask 277 && head --bytes 1024 /dev/urandom >"$state/munge.key")
"${root[@]}" chown --recursive root "$state"
"${root[@]}" mkdir --parents /etc/slurm "$state/controller" "$state/spool"
"${root[@]}" tee "$conf" >/dev/null <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
SlurmdUser=root
AuthType=auth/munge
AuthInfo=socket=$state/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=43200
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000 State=UNKNOWN
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
EOF

"${root[@]}" munged --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munged.pid" --log-file="$state/munged.log" --seed-file="$state/munged.seed"
"${root[@]}" slurmctld
"${root[@]}" slurmd -N localhost
if ! timeout 60 bash -c 'until [ "$(sinfo --noheader --format=%T)" = idle ]; do sleep 0.5; done'; then
  "${root[@]}" tail "$state"/*.log >&2
  exit 1
fi
"$@"
