#!/usr/bin/env bash
# A solve that outlasts the time limit: jobs/submit jobs/requeue.sbatch A.mtx b.mtx [OPTION]...
# Five minutes before the limit it writes a checkpoint and queues again, until it finishes.
#SBATCH --job-name=tikho-long --time=12:00:00 --signal=B:USR1@300 --requeue --open-mode=append
#DEFAULT --ntasks=64 --mem-per-cpu=2G --hint=nomultithread
set -eu
# shellcheck source=jobs/common.sh
source "${SLURM_TIKHO_JOBS:-jobs}/common.sh"

if ((${SLURM_RESTART_COUNT:-0} > 0)) || ! given --overwrite; then default --resume; fi
default --out="tikho-$SLURM_JOB_ID"
check

# The warning comes to this shell alone, which hears it only while the launcher runs in the background.
launcher "$SLURM_NTASKS"
"${launch[@]}" "$TIKHO" solve "${arguments[@]}" &
job=$!
trap 'echo "The time limit is near"; warned=1; kill -USR1 $job || true' USR1

warned=1
while ((warned)); do # a signal ends `wait` early
  warned=0 status=0
  wait $job || status=$?
done
((status != 75)) || scontrol requeue "$SLURM_JOB_ID"
exit "$status"
