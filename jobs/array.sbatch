#!/usr/bin/env bash
# A solve for each line of a file of arguments: jobs/submit --array=1-20 jobs/array.sbatch cases.txt [OPTION]...
# The options serve every line.
#SBATCH --job-name=tikho-array --array=1 --time=1:00:00
#DEFAULT --ntasks=16 --mem-per-cpu=2G --hint=nomultithread
set -eu
# shellcheck source=jobs/common.sh
source "${SLURM_TIKHO_JOBS:-jobs}/common.sh"

cases=${1:-} options=("${@:2}")
[[ -f $cases ]] || refuse "array.sbatch needs a file that has the arguments of a solve on each line"

# take_line N: makes that line the arguments.
take_line() {
  local words
  # xargs splits the line as a shell would, quotes included, but runs nothing in it.
  words=$(awk -v line="$1" 'NR == line' "$cases" | xargs printf '%s\n') || refuse "line $1 of $cases has an open quote"
  [[ -n $words ]] || refuse "$cases has nothing on line $1"
  mapfile -t arguments <<<"$words"
  arguments=("${arguments[@]}" "${options[@]}")
  default --out="$folder/$1"
}

# The user's own --out is the folder of all the lines' folders.
folder=tikho-${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
for i in "${!options[@]}"; do
  case ${options[i]:-} in
  --) break ;;
  --out=*) folder=${options[i]#*=} && unset 'options[i]' ;;
  --out) folder=${options[i + 1]:?--out needs a folder} && unset 'options[i]' 'options[i + 1]' ;;
  esac
done

if submitting; then
  # Slurm's list is like 1,3,10-20:2%4, where the number after % only limits how many run at once.
  IFS=, read -ra ranges <<<"${TIKHO_ARRAY%\%*}"
  for range in "${ranges[@]}"; do
    IFS=-: read -r first last step <<<"$range"
    for line in $(seq "$first" "${step:-1}" "${last:-$first}"); do
      take_line "$line"
      plan || refuse "that is line $line of $cases" $?
    done
  done
  exit
fi

take_line "$SLURM_ARRAY_TASK_ID"
tikho solve "${arguments[@]}"
