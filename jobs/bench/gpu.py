"""One replica on a GPU, fed with the inputs that CPU tasks would send it."""

import os
import time
from argparse import Namespace

import numpy as np
import torch

from jobs.bench.watch import Figures, listed, spread
from scanner.cluster.replicas import DEVICE_VARIABLE
from scanner.models.bundle import shipped_bundle
from scanner.models.replica import Replica
from scanner.pipeline.measure import Measurement, Measurer
from scanner.pipeline.score import in_process, score


def run(options: Namespace) -> Figures:
    device = os.environ.get(DEVICE_VARIABLE, "cuda")
    if device == "cuda" and not torch.cuda.is_available():
        yield "not measured", "PyTorch finds no GPU"
        return
    measurer = Measurer(bundle := shipped_bundle())
    files = [row["path"].read_bytes() for row in spread(listed(options.pictures), options.sample)]
    next(measurer.measure(files[0]))
    start = time.perf_counter()
    measured = [next(measurer.measure(file)) for file in files]
    core_rate = len(files) / (time.perf_counter() - start)

    def scores(replica: Replica) -> list[float]:
        fresh = (Measurement(dict(each.row), each.inputs) for each in measured)
        return [row["score"] for row in score(fresh, bundle, in_process(replica), 0) if row["score"] is not None]

    expected, replica = np.array(scores(Replica(bundle))), Replica(bundle, device)
    found = np.array(scores(replica))
    start = time.perf_counter()
    scores(replica)
    rate = len(files) / (time.perf_counter() - start)
    yield f"one replica on {device}", f"{rate:.0f} pictures a second, which {rate / core_rate:.1f} cores keep busy"
    yield "largest difference from the CPU path's scores", f"{np.abs(found - expected).max():.4f}"
    flags = [side >= bundle.card.threshold for side in (found, expected)]
    yield "flags that differ", f"{(flags[0] != flags[1]).sum()} of {flags[1].sum()}"
