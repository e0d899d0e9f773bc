"""Runs BARGAIN's accuracy cascade for `budget.py`, in an environment that has it. Nothing leaves the process.

It reads each row's proxy score and whether the proxy is right. It prints the mean number of rows that the
oracle was asked, and that ended up wrong, over several seeds.
"""

import json
import sys
from importlib import import_module
from typing import Any

import numpy as np

bargain: Any = import_module("BARGAIN")
job = json.load(sys.stdin)
proxy, oracle = bargain.Proxy(verbose=False, max_workers=1), bargain.Oracle(verbose=False, max_workers=1)
proxy.proxy_func = lambda row: ("right" if job["right"][row] else "wrong", job["p"][row])
oracle.oracle_func = lambda row, given: (given == "right", "right")
results = []
for seed in range(5):
    cascade = bargain.BARGAIN_A(proxy, oracle, target=job["target"], delta=0.05, verbose=False, seed=seed)
    labels = cascade.process(list(range(len(job["p"]))))
    asked = {*oracle.preds_dict, *(row for row, _ in oracle.cached_validations)}
    results.append((len(asked), labels.count("wrong")))
print(*np.mean(results, axis=0))
