"""Uses each library in the ways that older releases of it have failed. It needs no test tools."""

import os
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa

import shortlist

x = np.random.default_rng(0).normal(size=(60_000, 16))
with shortlist.open("shortlist-data") as service:
    pool = service.create_pool("large")
    names = pa.array(["a", "b"] * 30_000, pa.string_view())  # as polars hands strings over
    pool.add(range(60_000), x, {"name": names})
    pool.label(range(1000), np.arange(1000) % 3)
    assert pool.search(x[:5], k=1, where=[("name", "!=", "c")]).schema.metadata[b"index"] == b"ivf"
    assert len(pool.select(10, "cal", "proxy")) == len(pool.clusters(3)) // 6000 == 10

    selecting = threading.Thread(target=pool.select, args=(3000, "k_center"))
    selecting.start()
    while selecting.is_alive():  # as a DataLoader does while a call is under way
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
        selecting.join(0.02)
    assert pool.status().pending == 3010

    for words in (
        "select large --size 5 --out batch.xlsx",
        "label large batch.xlsx",
        "samples large --out samples.csv",
        "report large",
        "backup copy",
    ):
        command = [sys.executable, "-m", "shortlist", *words.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
np.savez("labeled.npz", x=x[:100], y=np.arange(100) % 2)
study = "study labeled.npz --rounds 2 --folds 2 --repeats 1"
subprocess.run([sys.executable, "-m", "shortlist", *study.split()], check=True, capture_output=True)
print("done")
