"""Result folders with chosen scores and hashes, written without a scan."""

import numpy as np
import pyarrow as pa

from scanner.schema import KEY, MEASURED
from scanner.storage.results import ResultFolder


def random_hashes(count, seed=0):
    digits = np.random.default_rng(seed).bytes(72 * count)
    return digits.hex(" ", 72).split()


def write_results(path, score, threshold=3.0, shard_size=1000, **columns):
    score = np.asarray(score, float)
    count, scored = len(score), ~np.isnan(score)
    values = {
        "row_id": range(count),
        "condition": ["none"] * count,
        "uri": [f"{index}.jpg" for index in range(count)],
        "status": np.where(scored, "ok", "no_face"),
        "score": pa.array(score, mask=~scored),
        "threshold": [threshold] * count,
        "flagged": score >= threshold,
        **{name: random_hashes(count, seed) for seed, name in enumerate(("sha256", "phash", "phash_mirror"))},
        **columns,
    }
    own = [(name, pa.string()) for name in columns if name not in KEY.names + MEASURED.names]
    schema = pa.schema([*KEY, *own, *MEASURED])
    table = pa.table({f.name: pa.array(values.get(f.name, [None] * count), f.type) for f in schema})
    fingerprint = {
        "rows": count,
        "list": "made-up",
        "model": "made-up",
        "threshold": threshold,
        "shard_size": shard_size,
    }
    folder, starts = ResultFolder(str(path)), range(0, count, shard_size)
    fingerprint |= {"conditions": [["none", []]], "max_bytes": 10**8}
    folder.claim({"fingerprint": fingerprint, "shards": len(starts), "signal_thresholds": {}, "passed_over": {}})
    for shard, start in enumerate(starts):
        folder.commit(shard, table.slice(start, shard_size))
    return path
