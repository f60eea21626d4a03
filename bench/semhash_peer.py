"""Runs semhash on FOLDER/x.npy, saves the rows that it drops there, and prints its seconds."""

import sys
import time
from pathlib import Path

import numpy as np
from semhash import SemHash

folder, threshold = Path(sys.argv[1]), float(sys.argv[2])
x = np.load(folder / "x.npy")
names, start = [str(row) for row in range(len(x))], time.perf_counter()
kept = SemHash.from_embeddings(x, names, model=None).self_deduplicate(threshold).selected
print(time.perf_counter() - start)
np.save(folder / "dropped.npy", np.setdiff1d(np.arange(len(x)), np.array(kept, int)))
