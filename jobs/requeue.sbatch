#!/usr/bin/env bash
# A solve that outlasts the time limit: jobs/submit jobs/requeue.sbatch A.mtx b.mtx [OPTION]...
# Five minutes before the limit it writes a checkpoint and queues again, until it finishes.
#SBATCH --job-name=tikho-long --ntasks=64 --mem-per-cpu=2G --time=12:00:00
#SBATCH --signal=B:USR1@300 --requeue --open-mode=append
set -eu
# shellcheck source=jobs/site.sh
source "${TIKHO_JOBS:-jobs}/site.sh"

# The warning comes to this shell alone, which hears it only while the launcher runs in the background.
launcher "$SLURM_NTASKS"
"${launch[@]}" "$TIKHO" solve --resume --out "tikho-$SLURM_JOB_ID" "$@" &
job=$!
trap 'echo "The time limit is near"; warned=1; kill -USR1 $job || true' USR1

warned=1
while ((warned)); do # a signal ends `wait` early
  warned=0 status=0
  wait $job || status=$?
done
((status != 75)) || scontrol requeue "$SLURM_JOB_ID"
exit "$status"
