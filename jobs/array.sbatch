#!/usr/bin/env bash
# A solve for each line of a file of arguments: jobs/submit --array=1-20 jobs/array.sbatch cases.txt
#SBATCH --job-name=tikho-array --array=1 --ntasks=16 --mem-per-cpu=2G --time=1:00:00
set -eu
# shellcheck source=jobs/site.sh
source "${TIKHO_JOBS:-jobs}/site.sh"

# xargs splits the line as a shell would, quotes included, but runs nothing in it.
mapfile -t arguments < <(sed -n "${SLURM_ARRAY_TASK_ID}p" "$1" | xargs printf '%s\n')
tikho solve --out "tikho-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID" "${arguments[@]}"
