"""Runs in lleaves' own environment: scores x.npy whenever it is asked, and prints the CPU time."""

import sys
import time

import lleaves
import numpy as np

model = lleaves.Model("model.txt")
model.compile()
x = np.load("x.npy").astype(np.float64)  # the type that it works in, so it pays for no copy
for _ in sys.stdin:
    start = time.process_time()
    p = model.predict(x, n_jobs=int(sys.argv[1]))
    elapsed = time.process_time() - start
    np.save("p.npy", p)
    print(elapsed, flush=True)
