#!/usr/bin/env bash
# slurm.sh PROGRAM [STAGE]...: runs every script of jobs/ on a real Slurm on this machine. Needs root, and Debian's
# slurm-wlm, munge, libpmix-dev and iproute2. The daemons live in namespaces of their own, with no network but
# loopback, and end with this script.
set -Eeuo pipefail
TIKHO=$(realpath "$1")
jobs=$(realpath "$(dirname "$0")/../../jobs")
(($$ == 1)) || exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"

work=$(mktemp -d)
trap '(($? == 0)) || tail -n 8 slurm*.log "slurm-${job:-}.out"; rm -rf "$work"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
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

nodes_are_idle() { [[ $(sinfo --noheader --format=%t | sort -u) == idle ]]; }
job_shows() { [[ $(scontrol show job "$1") == *$2* ]]; }

# The partition `test` is this machine. `wide` is two daemons that each claim 4 cores of 2 threads.
start_slurm() {
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be unconfigured
  hostname localhost
  chmod 755 .
  mkdir -p state spool/{real,wide1,wide2}
  cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool/%n
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
DebugFlags=NO_CONF_HASH
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=wide[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[6901-6902] CoresPerSocket=4 ThreadsPerCore=2 RealMemory=12000
NodeName=real NodeHostname=localhost NodeAddr=127.0.0.1 $(slurmd -C | head -n 1 | cut -d " " -f 2-)
PartitionName=test Nodes=real Default=YES MaxTime=1-0
PartitionName=wide Nodes=wide[1-2]
END
  mungekey --create --keyfile=munge.key
  munged --foreground --key-file=munge.key --socket="$work/munge.socket" --pid-file=munge.pid \
    --seed-file=munge.seed &>munge.log &
  eventually 30 test -S munge.socket
  slurmctld -D &>slurmctld.log &
  slurmd -D -N real &>slurmd-real.log &
  sed s,task/affinity,task/none, slurm.conf >unbound.conf # nothing can be bound to cores that do not exist
  for node in wide1 wide2; do slurmd -D -N $node -f "$work/unbound.conf" &>"slurmd-$node.log" & done
  eventually 20 nodes_are_idle
}

submit() { "$jobs/submit" --parsable --ntasks=2 "$@"; }

# Waits until a job has left the queue, and checks that it succeeded.
finish() {
  eventually 240 queue_is_empty
  job_shows "$1" JobState=COMPLETED
}
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }

ran_on_two() { grep -q '"processes": 2' "$1/summary.json"; }

# program NAME COMMAND: a stand-in for tikho that runs the command in a job, and accepts any check.
program() {
  printf '#!/bin/bash\n[[ $* == *--dry-run* ]] && exit\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

small=(--problem shaw --size 40)

stage_scripts() {
  echo "A dense sweep through srun, and a sparse one through mpirun"
  job=$(submit "$jobs/dense.sbatch" --problem shaw --size 100)
  finish "$job"
  ran_on_two "tikho-$job"
  job=$(TIKHO_LAUNCHER=mpirun submit "$jobs/sparse.sbatch" --problem tomo --size 32)
  finish "$job"
  ran_on_two "tikho-$job"

  echo "Either launcher binds each process to its own core, with one BLAS thread"
  # shellcheck disable=SC2016
  program probe 'echo "bound $(taskset -cp $$ | sed "s/.* //") threads $OMP_NUM_THREADS"'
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

  echo "A script of the user's own, with the settings of site.sh"
  # shellcheck disable=SC2016
  printf '%s\n' '#!/bin/bash' 'source "$TIKHO_JOBS/site.sh"' 'tikho solve --out own "$@"' >own.sbatch
  job=$(submit own.sbatch "${small[@]}")
  finish "$job"
  ran_on_two own
}

stage_options() {
  echo "The user's options for tikho replace the script's"
  job=$(submit "$jobs/dense.sbatch" "${small[@]}" --out "my run" --alpha=0.5,1 --rank 3,4,5 --meth svd)
  finish "$job"
  (($(wc -l <"my run/sweep.csv") == 1 + 2 * 3))
  job=$(submit "$jobs/dense.sbatch" "${small[@]}" --method lsqr --damp 1)
  finish "$job"
  grep -q '"method": "lsqr"' "tikho-$job/summary.json"
  echo "${small[*]}" >case.txt
  job=$(submit "$jobs/array.sbatch" case.txt --out lines --method lsqr)
  finish "$job"
  grep -q '"method": "lsqr"' lines/1/summary.json
  job=$(submit "$jobs/scaling.sbatch" --processes 2 --out study -- "${small[@]}")
  finish "$job"
  [[ $(cut -d, -f1 study/scaling.csv | xargs) == "processes 2" ]]
  for _ in first again; do
    job=$(submit "$jobs/requeue.sbatch" "${small[@]}" --resume --out long)
    finish "$job"
  done
  grep -q "already finished" "slurm-$job.out"

  echo "A job that inherits no environment, in another folder"
  mkdir elsewhere
  # shellcheck disable=SC2016
  program threads 'echo "threads $OMP_NUM_THREADS"'
  job=$(SBATCH_EXPORT=NONE TIKHO=./threads submit --chdir=elsewhere "$jobs/sparse.sbatch")
  finish "$job"
  (($(grep -c '^threads 1$' "elsewhere/slurm-$job.out") == 2))
  job=$(SBATCH_EXPORT=NONE submit "$jobs/sparse.sbatch" "${small[@]}")
  finish "$job"
  ran_on_two "tikho-$job"
}

# gets PROCESSES CPUS MIB SBATCH_OPTION...: the job's processes and CPUs, and the memory in each process's plan.
gets() {
  # Each process plans alone, as a solver on its own communicator would.
  program planner "exec env -u SLURM_STEP_NUM_TASKS -u SLURM_NODELIST -u SLURM_JOBID $TIKHO solve ${small[*]} --dry-run"
  job=$(TIKHO=$work/planner SLURM_MPI_TYPE=none "$jobs/submit" --parsable --partition=wide "${@:4}" "$jobs/sparse.sbatch")
  finish "$job"
  job_shows "$job" "NumCPUs=$2 "
  (($(grep -c "; $3 MiB is allowed" "slurm-$job.out") == $1))
}

stage_resources() {
  echo "The user's options for Slurm replace the script's, a process gets a whole core, and the plan keeps to the grant"
  gets 5 10 2048 -n5
  gets 2 4 500 --nodes=2 --ntasks-per-node=1 --mem=500
  gets 2 8 600 --ntasks=2 --cpus-per-task=2 --mem-per-c 300M
  gets 2 2 2048 --ntasks=2 --hint=multithread
  SBATCH_MEM_PER_NODE=1G gets 4 16 512 --nodes=2 --cpus-per-task=2
  submit --quiet "$jobs/dense.sbatch" "${small[@]}" --out quiet
  eventually 60 test -e quiet/summary.json
  job=$(submit --mem=0 "$jobs/dense.sbatch" "${small[@]}")
  finish "$job"
  for launcher in srun mpirun; do
    job=$(TIKHO_LAUNCHER=$launcher submit --mem-per-cpu=700 "$jobs/dense.sbatch" "${small[@]}" --dry-run)
    finish "$job"
    grep -q "; 700 MiB is allowed" "slurm-$job.out"
  done
}

# refused MESSAGE ARGUMENT...
refused() {
  local status=0
  submit "${@:2}" &>refusal || status=$?
  if ((status != 2)) || ! grep -qe "$1" refusal || ! queue_is_empty; then cat refusal && return 1; fi
}

stage_mistakes() {
  echo "Mistakes are refused, and nothing is queued"
  refused "unknown option --alhpa" "$jobs/dense.sbatch" "${small[@]}" --alhpa 1
  refused "absent.npy" "$jobs/sparse.sbatch" absent.npy b.npy
  refused "cannot be given together" "$jobs/requeue.sbatch" "${small[@]}" --alpha 1 --damp 1
  refused "MiB" --mem-per-cpu=100 "$jobs/dense.sbatch" --problem shaw --size 8000
  refused "MiB" --nodes=1 --mem=200 "$jobs/dense.sbatch" --problem shaw --size 8000
  "$TIKHO" solve "${small[@]}" --out taken >/dev/null
  refused "holds finished results" "$jobs/dense.sbatch" "${small[@]}" --out taken
  printf '%s\n' "${small[*]}" "--problem nonsense" "${small[*]}" >mixed.txt
  refused "line 2 of mixed.txt" --array=1-3%2 "$jobs/array.sbatch" mixed.txt
  refused "nothing on line 5" --array=1-5:2 "$jobs/array.sbatch" mixed.txt
  refused "more than the job's 2" "$jobs/scaling.sbatch" --processes 1,4 -- "${small[@]}"
  refused "unknown option --sise" "$jobs/scaling.sbatch" -- --problem shaw --sise 40
  refused "unrecognized option" --nonsense "$jobs/dense.sbatch" "${small[@]}"
  refused "would not start" --mem=1T "$jobs/dense.sbatch" "${small[@]}"
  refused "limit of 1440 minutes" --time=2-0 "$jobs/dense.sbatch" "${small[@]}"
  refused "as it starts" --time=4 "$jobs/requeue.sbatch" "${small[@]}"
  TIKHO=absent refused "no program absent" "$jobs/dense.sbatch" "${small[@]}"
  SLURM_MPI_TYPE=absent refused "srun has no absent" "$jobs/dense.sbatch" "${small[@]}"
  [[ -z $(compgen -G 'tikho-check*' || true) ]]

  echo "Inputs may come from an earlier job, and the checks can be turned off"
  local earlier
  earlier=$(submit --hold --wrap "$TIKHO generate shaw --size 40 --out made")
  job=$(submit --dependency="afterok:$earlier" "$jobs/dense.sbatch" made/A.npy made/b.npy 2>warning)
  grep -q "queued all the same" warning
  scontrol release "$earlier"
  finish "$job"
  job=$(TIKHO_CHECK=0 submit "$jobs/dense.sbatch" absent.npy b.npy)
  eventually 60 job_shows "$job" ExitCode=2:0
  eventually 60 queue_is_empty
}

stage_stall() {
  echo "A job that stops without progress is not queued again"
  program stalls "exit 4"
  job=$(TIKHO=$work/stalls submit "$jobs/requeue.sbatch")
  eventually 60 queue_is_empty
  job_shows "$job" "Restarts=0 *ExitCode=4:0"
}

stage_requeue() {
  echo "A job that reaches its time limit queues again, and finishes as an unbroken one does"
  local long=(--problem tomo --size 128 --method lsqr --alpha 3 --tol 1e-10 --checkpoint-every 0.1) unbroken solvers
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
}

start_slurm
shift
(($#)) || set -- scripts options resources mistakes stall requeue
for stage; do "stage_$stage"; done
echo "All passed"
