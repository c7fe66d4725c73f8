# shellcheck shell=bash
# Everything about your cluster. Edit this file; the job scripts need no change.

# export SBATCH_ACCOUNT=myproject SBATCH_PARTITION=compute
# export SLURM_MPI_TYPE=pmi2 # what srun starts your MPI with, if not pmix; `srun --mpi=list` has the choices
# module load openmpi petsc slepc scalapack
: "${TIKHO:=tikho}"         # the program
: "${TIKHO_LAUNCHER:=srun}" # or the mpirun of Open MPI or MPICH

# launcher N: sets the array `launch` to a command that starts N processes, each bound to its own cores and
# with a BLAS thread on each of them.
launcher() {
  local threads=${SLURM_CPUS_PER_TASK:-1}
  export OMP_NUM_THREADS=$threads OPENBLAS_NUM_THREADS=$threads MKL_NUM_THREADS=$threads BLIS_NUM_THREADS=$threads
  if [[ $TIKHO_LAUNCHER == srun ]]; then
    launch=(srun --mpi="${SLURM_MPI_TYPE:-pmix}" --ntasks="$1" --cpus-per-task="$threads" --cpu-bind=cores)
  elif [[ $("$TIKHO_LAUNCHER" --version) == HYDRA* ]]; then
    launch=("$TIKHO_LAUNCHER" -n "$1" -bind-to "core:$threads")
  else
    launch=("$TIKHO_LAUNCHER" -n "$1" --map-by "slot:PE=$threads" --bind-to core)
  fi
}

# tikho ARGUMENT...: runs the program on the whole allocation.
tikho() {
  launcher "$SLURM_NTASKS"
  "${launch[@]}" "$TIKHO" "$@"
}
