#!/usr/bin/env bash
# A sparse sweep, one iteration for all alpha: jobs/submit jobs/sparse.sbatch A.mtx b.mtx [OPTION]...
#SBATCH --job-name=tikho-sparse --ntasks=64 --mem-per-cpu=2G --time=2:00:00
set -eu
# shellcheck source=jobs/site.sh
source "${TIKHO_JOBS:-jobs}/site.sh"

tikho solve --method lsqr --out "tikho-$SLURM_JOB_ID" "$@"
