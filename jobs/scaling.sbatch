#!/usr/bin/env bash
# One problem on 1, 2, 4, ... processes: jobs/submit jobs/scaling.sbatch [OPTION]... -- --problem tomo --size 512
# The options are those of bench/scaling.py.
#SBATCH --job-name=tikho-scaling --exclusive --time=2:00:00
#DEFAULT --ntasks=128 --hint=nomultithread
set -eu
# shellcheck source=jobs/common.sh
source "${SLURM_TIKHO_JOBS:-jobs}/common.sh"

launcher '{processes}'
default --program="$TIKHO"
default --launcher="${launch[*]}"
default --up-to="$SLURM_NTASKS" --processes
default --out="tikho-$SLURM_JOB_ID"
if submitting; then default --check="$SLURM_NTASKS"; fi

python3 "$TIKHO_JOBS/../bench/scaling.py" "${arguments[@]}"
