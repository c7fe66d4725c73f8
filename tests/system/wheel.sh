#!/usr/bin/env bash
# wheel.sh source|wheel|git: installs the Python package that way into a fresh environment outside the checkout, with
# the newest NumPy, SciPy, scikit-learn, PyLops and mpi4py, and runs its tests there. PYTHON names the interpreter.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv environment
export PATH=$work/environment/bin:$PATH
unset PYTHONPATH
case $1 in
source) pip install --quiet "$checkout" ;;
git) pip install --quiet "git+file://$checkout" ;;
wheel)
  pip wheel --quiet --no-deps "$checkout"
  pip install --quiet ./tikho-*.whl
  ;;
esac

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
export TIKHO_PROGRAM=$work/environment/bin/tikho PYTHONDONTWRITEBYTECODE=1

echo "With nothing but its own dependencies"
mpirun -n 2 tikho solve --problem tomo --size 16 --quiet --out run
python -c 'import tikho; print(tikho.load("run"), tikho.solve([[1.0], [2.0]], [1.0, 2.0], alpha=0))'
test -e environment/lib/python*/site-packages/tikho/py.typed

pip install --quiet h5py mpi4py pandas pylops pytest scikit-learn
python -m pytest -q "$checkout/tests/python"
