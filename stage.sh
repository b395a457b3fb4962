#!/bin/sh
# Runs one stage of dvc.yaml with the right Python, whether or not its environment is active:
# the project's .venv, then PATH, then the environment that `leafclick init` noted.
root=${DVC_ROOT:-.}
PATH="$root/.venv/bin:$PATH:$(cat "$root/.environment" 2>/dev/null)"
# Threaded BLAS would make sums depend on the core count, and OpenMP's spinning threads are
# several times slower on a busy machine.
export OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 OMP_WAIT_POLICY=passive
# A queued experiment runs in a copy of the project, and must import that copy's code.
PYTHONPATH="src${PYTHONPATH:+:$PYTHONPATH}" exec leafclick stage "$@"
