"""A CPU task: read a shard's pictures, measure them, have them scored, and commit the part."""

import contextlib
import faulthandler
import sys
import time
from collections.abc import Iterator

import cv2
import numpy as np
import pyarrow as pa
import ray

from scanner.cluster.job import Done, Job
from scanner.cluster.replicas import through_actors
from scanner.errors import PictureError
from scanner.models.bundle import Bundle
from scanner.models.replica import Replica
from scanner.pipeline.measure import Measurement, Measurer
from scanner.pipeline.score import in_process, score
from scanner.schema import MEASURED, Row
from scanner.storage.fetched import Wanted
from scanner.storage.frozen import ROW_ID
from scanner.storage.inputs import LOCATION, OFFSET, SIZE, URI, VERSION
from scanner.storage.outage import require_network
from scanner.storage.previous import earlier_rows, same_content
from scanner.storage.reader import READ_AHEAD_BYTES, Outcome, Reader
from scanner.storage.results import ResultFolder
from scanner.storage.store import Store


class _Worker:
    """What a process keeps from one shard to the next: the model, and its open connections."""

    def __init__(self, job: Job) -> None:
        job.require_shared_paths()
        cv2.setNumThreads(1)
        pa.set_cpu_count(1)
        self.job = job
        self.folder = ResultFolder(job.out, Store(job.settings.store))
        bundle = Bundle.from_bytes(ray.get(job.bundle), "the model")
        self._measurer = Measurer(bundle, job.settings.max_pixels)
        self._measurer.self_test()
        self._submit = through_actors(job.replicas) if job.replicas else in_process(Replica(bundle))
        self._reader, self._connections = Reader(job.settings), job.settings.http.connections_per_host

    def close(self) -> None:
        self._reader.close()

    def limit_connections(self, connections: int) -> None:
        if connections != self._connections:
            http = self.job.settings.http.model_copy(update={"connections_per_host": connections})
            self._reader.close()
            self._reader, self._connections = Reader(self.job.settings.model_copy(update={"http": http})), connections

    def scan(self, table: pa.Table, crashed: bool) -> list[Row]:
        job, settings, earlier = self.job, self.job.settings, earlier_rows(table)
        places = zip(*(table[name].to_pylist() for name in (LOCATION, OFFSET, SIZE, VERSION)), strict=True)
        wanted = [
            Wanted(*place)._replace(known_version=old["file_version"] if old else None)
            for place, old in zip(places, earlier, strict=True)
        ]
        blame = PictureError("crashed", f"it crashed native code, or hung it for {settings.picture_seconds:g} s")
        files: dict[int, bytes] = {}  # of the pictures whose verdict is still to come

        def measurements() -> Iterator[Measurement]:
            for index, outcome in enumerate([blame] * len(table)) if crashed else self._reader.read_all(wanted):
                data = None if isinstance(outcome, PictureError) else outcome.data
                if settings.keep_flagged and data and len(data) <= READ_AHEAD_BYTES:
                    files[index] = data
                for position, measurement in enumerate(self._measure(outcome, earlier[index])):
                    measurement.row["order"] = index, position
                    yield measurement

        rows = []
        for row in score(measurements(), self._measurer.bundle, self._submit, job.threshold):
            rows.append(row)
            file = files.pop(row["order"][0], None)
            if settings.keep_flagged and row["flagged"]:
                self._keep(row, file, wanted[row["order"][0]])
        rows.sort(key=lambda row: row["order"])
        firsts = rows[:: len(job.conditions)]
        require_network(self._reader, wanted, firsts, job.web_samples, job.has_stored_pictures, settings.http)
        return rows

    def _measure(self, outcome: Outcome, earlier: Row | None) -> Iterator[Measurement]:
        conditions = self.job.conditions
        if isinstance(outcome, PictureError):
            yield from self._measurer.measure(outcome, conditions)
        elif earlier and same_content(outcome.data, earlier):
            yield Measurement(
                {**earlier, "condition": conditions[0].name, "file_version": outcome.version, "reused": True}
            )
        else:
            measurements = self._measurer.measure(outcome.data or b"", conditions)
            for _ in conditions:
                with _deadline(self.job.settings.picture_seconds):
                    measurement = next(measurements)
                measurement.row["file_version"] = outcome.version
                yield measurement

    def _keep(self, row: Row, file: bytes | None, wanted: Wanted) -> None:
        if file is None and not isinstance(
            again := self._reader.read(wanted._replace(known_version=None)), PictureError
        ):
            file = again.data
        if file and same_content(file, row):
            self.folder.store.write(self.folder.inner(f"kept/{row['sha256']}"), file, overwrite=False)


_workers: dict[str, _Worker] = {}


def scan_shard(job: Job, shard: int | None, table: pa.Table, connections: int, crashed: bool) -> Done:
    """Commits the rows as `shard`, or returns them if that is None. `crashed` rows are not read, but made errors."""
    if job.key not in _workers:
        while _workers:
            _workers.popitem()[1].close()
        _workers[job.key] = _Worker(job)
    worker, started = _workers[job.key], time.monotonic()
    worker.limit_connections(connections)
    result = _table(job, table, worker.scan(table, crashed))
    if shard is not None:
        worker.folder.commit(shard, result)
    return Done(result if shard is None else None, time.monotonic() - started)


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Python cannot interrupt native code, so a hang is turned into a crash, which the driver knows how to isolate."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _table(job: Job, inputs: pa.Table, rows: list[Row]) -> pa.Table:
    inputs = inputs.take(np.repeat(np.arange(len(inputs)), len(job.conditions)))
    conditions = pa.array([row["condition"] for row in rows], pa.string())
    carried = [inputs[name] for name in job.carried.names]
    measured = pa.Table.from_pylist(rows, MEASURED).columns
    return pa.table([inputs[ROW_ID], conditions, inputs[URI], *carried, *measured], schema=job.schema)
