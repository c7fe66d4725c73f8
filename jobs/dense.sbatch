#!/usr/bin/env bash
# A dense sweep over every pair of alpha and rank: jobs/submit jobs/dense.sbatch A.npy b.npy [OPTION]...
#SBATCH --job-name=tikho-dense --ntasks=64 --mem-per-cpu=2G --time=1:00:00
set -eu
# shellcheck source=jobs/site.sh
source "${TIKHO_JOBS:-jobs}/site.sh"

tikho solve --method svd --alpha auto --rank auto --out "tikho-$SLURM_JOB_ID" "$@"
