"""A CPU task: read a shard's pictures, measure them, have them scored, and commit the part."""

import contextlib
import faulthandler
import sys
import time
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import ray

from scanner.cluster.job import Done, Job
from scanner.cluster.replicas import through_actors
from scanner.errors import PictureError
from scanner.models.bundle import Bundle
from scanner.models.replica import Replica
from scanner.pipeline.measure import Measurement, Measurer, error_row
from scanner.pipeline.score import Submit, in_process, score
from scanner.schema import MEASURED, Row
from scanner.storage.fetched import Wanted
from scanner.storage.frozen import ROW_ID
from scanner.storage.inputs import LOCATION, OFFSET, SIZE, URI, VERSION
from scanner.storage.outage import require_network
from scanner.storage.previous import EARLIER, earlier_rows, same_content
from scanner.storage.reader import Outcome, Reader
from scanner.storage.results import ResultFolder
from scanner.storage.store import Store

_loaded: dict[str, tuple[Measurer, Submit]] = {}


def scan_shard(job: Job, shard: int | None, table: pa.Table, connections: int, crashed: bool = False) -> Done:
    """Commits the rows as `shard`, or returns them if that is None. `crashed` rows are not read, but made errors."""
    measurer, submit = _load(job)
    started = time.monotonic()
    folder = ResultFolder(job.out, Store(job.settings.store))
    settings = job.settings.model_copy(
        update={"http": job.settings.http.model_copy(update={"connections_per_host": connections})}
    )
    earlier = earlier_rows(table) if EARLIER + "sha256" in table.column_names else [None] * len(table)
    places = zip(*(table[name].to_pylist() for name in (LOCATION, OFFSET, SIZE, VERSION)), earlier, strict=True)
    wanted = [Wanted(*place, old and old["file_version"]) for *place, old in places]  # type: ignore[call-arg]
    files: dict[int, bytes] = {}

    def measurements(reader: Reader) -> Iterator[Measurement]:
        message = f"it crashed native code, or hung it for {settings.picture_seconds:g} s"
        outcomes = enumerate([PictureError("crashed", message)] * len(table)) if crashed else reader.read_all(wanted)
        for index, outcome in outcomes:
            for position, measurement in enumerate(_measure(job, measurer, outcome, earlier[index])):
                measurement.row["order"] = index, position
                if settings.keep_flagged and measurement.inputs and not isinstance(outcome, PictureError):
                    files[index] = outcome.data or b""
                yield measurement

    with Reader(settings) as reader:
        rows = []
        for row in score(measurements(reader), measurer.bundle, submit, job.threshold):
            rows.append(row)
            index = row["order"][0]
            data = files.pop(index, None)
            if settings.keep_flagged and row["flagged"]:
                _keep(folder, row["sha256"], data or reader.read(wanted[index]._replace(known_version=None)))
        rows.sort(key=lambda row: row["order"])
        require_network(
            reader, wanted, rows[:: len(job.conditions)], job.web_samples, job.has_stored_pictures, settings.http
        )

    result = _table(job, table, rows)
    if shard is not None:
        folder.commit(shard, result)
    return Done(result if shard is None else None, time.monotonic() - started)


def _load(job: Job) -> tuple[Measurer, Submit]:
    if job.key not in _loaded:
        job.require_shared_paths()
        cv2.setNumThreads(1)
        pa.set_cpu_count(1)
        bundle = Bundle.from_bytes(ray.get(job.bundle), "the model")
        measurer = Measurer(bundle, job.settings.max_pixels)
        measurer.self_test()
        _loaded.clear()
        _loaded[job.key] = measurer, through_actors(job.replicas) if job.replicas else in_process(Replica(bundle))
    return _loaded[job.key]


def _measure(job: Job, measurer: Measurer, outcome: Outcome, earlier: Row | None) -> Iterator[Measurement]:
    if isinstance(outcome, PictureError):
        yield from (Measurement({**error_row(outcome), "condition": condition.name}) for condition in job.conditions)
    elif earlier and same_content(outcome.data, earlier):
        yield Measurement(
            {**earlier, "condition": job.conditions[0].name, "file_version": outcome.version, "reused": True}
        )
    else:
        measurements = measurer.measure(outcome.data or b"", job.conditions)
        for _ in job.conditions:
            with _deadline(job.settings.picture_seconds):
                measurement = next(measurements)
            measurement.row["file_version"] = outcome.version
            yield measurement


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Python cannot interrupt native code, so a hang is turned into a crash, which the driver knows how to isolate."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _keep(folder: ResultFolder, sha256: str, file: bytes | Outcome) -> None:
    data: Any = file if isinstance(file, bytes) else getattr(file, "data", None)
    if data and same_content(data, {"sha256": sha256}):
        folder.store.write(folder.inner(f"kept/{sha256}"), data, overwrite=False)


def _table(job: Job, inputs: pa.Table, rows: list[Row]) -> pa.Table:
    inputs = inputs.take(np.repeat(np.arange(len(inputs)), len(job.conditions)))
    conditions = pa.array([row["condition"] for row in rows], pa.string())
    carried = [inputs[name] for name in job.carried.names]
    measured = pa.Table.from_pylist(rows, MEASURED).columns
    return pa.table([inputs[ROW_ID], conditions, inputs[URI], *carried, *measured], schema=job.schema)
