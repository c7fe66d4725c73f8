#!/usr/bin/env bash
# One problem on 1, 2, 4, ... processes: jobs/submit jobs/scaling.sbatch [OPTION]... -- --problem tomo --size 512
# The options are those of bench/scaling.py.
#SBATCH --job-name=tikho-scaling --ntasks=128 --exclusive --time=2:00:00
set -eu
# shellcheck source=jobs/site.sh
source "${TIKHO_JOBS:-jobs}/site.sh"

launcher '{processes}'
python3 "${TIKHO_JOBS:-jobs}/../bench/scaling.py" --program "$TIKHO" --launcher "${launch[*]}" \
  --up-to "$SLURM_NTASKS" --out "tikho-$SLURM_JOB_ID" "$@"
