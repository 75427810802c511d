"""A long scan, in fifths."""

from argparse import Namespace

import numpy as np
import pyarrow.parquet as pq

from jobs.bench.scale import write_long_list
from jobs.bench.watch import Figures, scan


def run(options: Namespace) -> Figures:
    rows, out = options.rows or 200_000, options.scratch / "out"
    watched = scan(write_long_list(options.pictures, rows, options.scratch / "list.parquet"), out, options.cpus)
    table = pq.read_table(out, columns=["row_id", "scanned_at"])
    yield "rows", f"{len(table):,}, {len(table['row_id'].unique()):,} distinct, in {watched.seconds:.0f} s"
    fifths = np.array_split(np.sort(table["scanned_at"].to_numpy()), 5)
    yield "pictures a second, by fifth", [round(len(part) / (np.ptp(part) / np.timedelta64(1, "s"))) for part in fifths]
    for name, sizes in (("driver", watched.driver), ("largest worker", watched.worker)):
        yield f"{name}, peak MB by fifth", [int(part.max()) for part in np.array_split(sizes, 5)]
