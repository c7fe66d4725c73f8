#!/usr/bin/env bash
# slurm.sh PROGRAM: runs every script of jobs/ on a real one-node Slurm. Needs root, and Debian's slurm-wlm,
# munge, libpmix-dev and iproute2. The daemons live in namespaces of their own, with no network but loopback,
# and end with this script.
set -euo pipefail
TIKHO=$(realpath "$1")
jobs=$(realpath "$(dirname "$0")/../../jobs")
(($$ == 1)) || exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"

work=$(mktemp -d)
trap '(($? == 0)) || tail -n 8 slurm*.log "slurm-${job:-}.out"; rm -rf "$work"' EXIT
cd "$work"
export TIKHO SLURM_CONF=$work/slurm.conf OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_oob_tcp_if_include=lo # mpirun ignores loopback unless told
export OMPI_MCA_mpi_yield_when_idle=1 # the machine may be busy

# eventually SECONDS COMMAND...
eventually() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || { echo "timed out: ${*:2}" && return 1; }
    sleep 0.1
  done
}

node_is_idle() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
job_shows() { [[ $(scontrol show job "$1") == *$2* ]]; }

start_slurm() {
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be unconfigured
  hostname localhost
  chmod 755 .
  mkdir state spool
  cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
$(slurmd -C | head -n 1) NodeAddr=127.0.0.1
PartitionName=test Nodes=ALL Default=YES
END
  mungekey --create --keyfile=munge.key
  munged --foreground --key-file=munge.key --socket="$work/munge.socket" --pid-file=munge.pid \
    --seed-file=munge.seed &>munge.log &
  eventually 30 test -S munge.socket
  slurmctld -D &>slurmctld.log &
  slurmd -D &>slurmd.log &
  eventually 20 node_is_idle
}

submit() { "$jobs/submit" --parsable --ntasks=2 "$@"; }

# Waits until a job has left the queue, and checks that it succeeded.
finish() {
  eventually 240 queue_is_empty
  job_shows "$1" JobState=COMPLETED
}
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }

ran_on_two() { grep -q '"processes": 2' "$1/summary.json"; }

start_slurm

echo "A dense sweep through srun, and a sparse one through mpirun"
job=$(submit "$jobs/dense.sbatch" --problem shaw --size 100)
finish "$job"
ran_on_two "tikho-$job"
job=$(TIKHO_LAUNCHER=mpirun submit "$jobs/sparse.sbatch" --problem tomo --size 32)
finish "$job"
ran_on_two "tikho-$job"

echo "Either launcher binds each process to its own core, with one BLAS thread"
cat >probe <<'END'
#!/bin/sh
echo "bound $(taskset -cp $$ | sed 's/.* //') threads $OMP_NUM_THREADS"
END
chmod +x probe
for launcher in srun mpirun; do
  job=$(TIKHO=$work/probe TIKHO_LAUNCHER=$launcher submit "$jobs/sparse.sbatch")
  finish "$job"
  (($(grep -E '^bound [0-9]+ threads 1$' "slurm-$job.out" | sort -u | wc -l) == 2))
done

echo "An array, and a scaling study"
printf '%s\n' "--problem shaw --size 40" "--problem 'heat' --size 50" >cases.txt
job=$(submit --array=1-2 "$jobs/array.sbatch" cases.txt)
finish "$job"
grep -q '"n": 40' "tikho-$job/1/summary.json"
grep -q '"n": 50' "tikho-$job/2/summary.json"
job=$(submit "$jobs/scaling.sbatch" -- --problem tomo --size 32)
finish "$job"
[[ $(cut -d, -f1 "tikho-$job/scaling.csv" | xargs) == "processes 1 2" ]]

echo "A job that reaches its time limit queues again, and finishes as an unbroken one does"
long=(--problem tomo --size 128 --method lsqr --alpha 3 --tol 1e-10 --checkpoint-every 0.1)
unbroken=$(submit "$jobs/requeue.sbatch" "${long[@]}")
finish "$unbroken"
for launcher in srun mpirun; do
  job=$(TIKHO_LAUNCHER=$launcher submit --time=2 --signal=B:USR1@60 "$jobs/requeue.sbatch" "${long[@]}")
  # Frozen once under way, the solve is sure to be unfinished when time runs short, on any machine.
  eventually 60 compgen -G "tikho-$job/checkpoint*" >/dev/null
  mapfile -t solvers < <(pgrep --full "^$TIKHO solve")
  kill -STOP "${solvers[@]}"
  eventually 120 grep -q "time limit is near" "slurm-$job.out"
  kill -CONT "${solvers[@]}"
  finish "$job"
  job_shows "$job" "Restarts=[1-9]"
  cmp "tikho-$job/x.npy" "tikho-$unbroken/x.npy"
done
echo "All passed"
