#!/usr/bin/env bash
# A dense sweep over every pair of alpha and rank: jobs/submit jobs/dense.sbatch A.npy b.npy [OPTION]...
#SBATCH --job-name=tikho-dense --time=1:00:00
#DEFAULT --ntasks=64 --mem-per-cpu=2G --hint=nomultithread
set -eu
# shellcheck source=jobs/common.sh
source "${SLURM_TIKHO_JOBS:-jobs}/common.sh"

default --method=svd --use-svd
if given --use-svd || [[ " ${arguments[*]} " == *" --method"[\ =]"svd "* ]]; then
  default --alpha=auto --damp --steps
  default --rank=auto --cutoff --steps
fi
default --out="tikho-$SLURM_JOB_ID"
check

tikho solve "${arguments[@]}"
