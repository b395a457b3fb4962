import argparse
import os
import random
import shutil
import tempfile
import time
import warnings
from pathlib import Path

from soak import cluster, deployment, loop, pipeline, update

PARTS = {
    "loop": loop,
    "deployment": deployment,
    "update": update,
    "pipeline": pipeline,
    "cluster": cluster,
}
# Each part's share of the kills.
SHARES = {"loop": 0.4, "deployment": 0.3, "update": 0.1, "pipeline": 0.16, "cluster": 0.04}

parser = argparse.ArgumentParser(prog="make soak")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--kills", type=int, default=100, help="in all the parts together")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

for name in ("DVC_ROOT", "LEAFCLICK_DATA", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
    os.environ.pop(name, None)
os.environ |= {"DVC_NO_ANALYTICS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
warnings.filterwarnings("ignore", "The model is stale")  # checks score rows from days later
root = Path(tempfile.mkdtemp(prefix="leafclick-soak-"))
print(f"Working in {root}, which is kept if a check fails.", flush=True)
for name in options.parts or PARTS:
    (folder := root / name).mkdir()
    began, kills = time.monotonic(), max(1, round(options.kills * SHARES[name]))
    summary = PARTS[name].soak(folder, kills, random.Random(f"{options.seed} {name}"))
    print(f"PASSED {name} in {time.monotonic() - began:.0f} s: {summary}", flush=True)
shutil.rmtree(root)
