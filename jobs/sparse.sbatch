#!/usr/bin/env bash
# A sparse sweep, one iteration for all alpha: jobs/submit jobs/sparse.sbatch A.mtx b.mtx [OPTION]...
#SBATCH --job-name=tikho-sparse --time=2:00:00
#DEFAULT --ntasks=64 --mem-per-cpu=2G --hint=nomultithread
set -eu
# shellcheck source=jobs/common.sh
source "${SLURM_TIKHO_JOBS:-jobs}/common.sh"

default --method=lsqr --use-svd
default --out="tikho-$SLURM_JOB_ID"
check

tikho solve "${arguments[@]}"
