# shellcheck shell=bash
# What the job scripts share. Each runs twice: `submit` runs it as far as its check, and then Slurm runs all of it.

# Under --export=NONE, only variables named SLURM_* reach the job, and srun would pass no others on; see sbatch(1).
export SLURM_EXPORT_ENV=ALL
TIKHO_JOBS=${SLURM_TIKHO_JOBS:-jobs} TIKHO=${SLURM_TIKHO:-${TIKHO:-}}
TIKHO_LAUNCHER=${SLURM_TIKHO_LAUNCHER:-${TIKHO_LAUNCHER:-}}
# shellcheck source=jobs/site.sh
source "$TIKHO_JOBS/site.sh"

: "${SLURM_NTASKS:?is not set; submit this script with jobs/submit}"
arguments=("$@") # of `tikho solve`

submitting() { [[ -n ${TIKHO_SUBMITTING:-} ]]; }

# refuse MESSAGE [STATUS]
refuse() {
  echo "submit: $1" >&2
  exit "${2:-2}"
}

# given OPTION...: whether the arguments have one of these options, which tikho also takes abbreviated.
given() {
  local argument option
  for argument in "${arguments[@]}"; do
    [[ $argument != -- ]] || break
    for option; do
      [[ $argument != --[a-z]* || $option != "${argument%%=*}"* ]] || return 0
    done
  done
  return 1
}

# default OPTION[=VALUE] [RIVAL]...: adds an option, unless the user has given it or one of its rivals.
default() { given "${1%%=*}" "${@:2}" || arguments=("$1" "${arguments[@]}"); }

# Has the program plan the solve for the job's processes and memory, without changing the arguments.
plan() (
  default --dry-run
  default --processes="$SLURM_NTASKS"
  default --memory="$TIKHO_MEMORY"
  exec "$TIKHO" solve "${arguments[@]}" >/dev/null
)

# At submission, the script ends here with the status of the plan.
check() {
  submitting || return 0
  plan
  exit
}
