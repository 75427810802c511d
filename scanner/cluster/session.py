"""Joining a Ray cluster, or starting a private one that stays on loopback and leaves nothing behind."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from unittest import mock

from scanner.cluster import reaper
from scanner.errors import JobError, UsageError
from scanner.interruption import interrupted

# Ray limits OpenMP only, and a worker has one core.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "NUMBA_NUM_THREADS"), "1"
)
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the scan
    "RAY_task_events_report_interval_ms": "0",
}
OBJECT_STORE_BYTES_PER_CPU = 100 * 2**20  # two batches of tensors and crops, with room to spare


def job_folder() -> Path | None:
    """Under `ray job submit`, the copy of --working-dir that is deleted after the job."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if folder.parent.name == "working_dir_files"), None)


class Session:
    """Ray starts when it is first needed, so that a wrong call is refused before it does."""

    def __init__(self, address: str | None = None, cpus: int | None = None) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS")
        self._cpus = cpus
        self._cleanup = contextlib.ExitStack()
        self._ray: Any = None
        self.private = False
        self.borrowed = False  # the caller's own connection, which stays open: what we start there, we must end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not interrupted.is_set():
            self._cleanup.close()

    def start(self) -> Any:
        if self._ray is None:
            import ray

            self.borrowed = ray.is_initialized()
            if not self.borrowed:
                on_terminate = signal.getsignal(signal.SIGTERM)
                self._join(ray) if self._address and self._address != "local" else self._start_private(ray)
                with contextlib.suppress(ValueError, TypeError):  # off the main thread, Ray has not replaced it
                    signal.signal(signal.SIGTERM, on_terminate)
            self._ray = ray
        return self._ray

    def cpus(self) -> int:
        """The cores to keep busy now: the cluster's, or fewer if the user said so."""
        present = int(self.start().cluster_resources().get("CPU", 0))
        return min(present, self._cpus or present)

    def in_flight(self) -> int:
        """How many tasks to have submitted. Those beyond the cores hide latency, and make an autoscaler add nodes."""
        cpus = self.cpus()
        return cpus if cpus == self._cpus and not self.private else cpus + cpus // 2 + 1

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """`map`, on the cluster when there is enough work to repay starting it."""
        if len(items) <= 4:
            yield from map(function, items)
            return
        ray = self.start()
        shared, call = ray.put(function), ray.remote(num_cpus=1)(_call)
        running: deque[Any] = deque()
        limit = self.in_flight()
        try:
            for item in items:
                running.append(call.remote(shared, item))
                if len(running) > limit:
                    yield ray.get(running.popleft())
            while running:
                yield ray.get(running.popleft())
        except ray.exceptions.RayTaskError as error:
            raise failure(error) from None

    def _join(self, ray: Any) -> None:
        self._cleanup.callback(ray.shutdown)
        try:
            ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise UsageError(f"cannot join the Ray cluster at {self._address}: {str(error).splitlines()[0]}") from None

    def _start_private(self, ray: Any) -> None:
        from ray._private import node, ray_constants, utils

        self.private = True
        # A socket's path may have 107 bytes, and Ray adds 70 to this.
        folder = os.path.realpath(
            tempfile.mkdtemp(prefix="ray", dir=None if len(tempfile.gettempdir()) < 20 else "/tmp")
        )
        watcher = subprocess.Popen(
            [sys.executable, "-I", reaper.__file__, folder], stdin=subprocess.PIPE, start_new_session=True
        )
        self._cleanup.callback(watcher.communicate)
        self._cleanup.callback(ray.shutdown)
        self._cleanup.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        self._cleanup.enter_context(mock.patch.dict(os.environ, PRIVATE))
        cpus = self._cpus or os.cpu_count() or 1
        # The API server asks cloud metadata addresses even with usage statistics off. The monitors only cost time.
        skipped: dict[str, Any] = dict.fromkeys(
            ("start_api_server", "start_log_monitor", "start_monitor"), lambda *_, **__: None
        )
        with (
            mock.patch.dict(os.environ, {**ONE_THREAD, reaper.MARK: folder}),
            mock.patch.multiple(node.Node, **skipped),
            # The agent then runs as in a minimal install of Ray: no servers, and a second less to start.
            mock.patch.object(utils, "get_dashboard_dependency_error", ImportError),
        ):
            ray.init(
                "local",
                num_cpus=self._cpus,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES_PER_CPU * (cpus + 1),
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=folder,
            )


def failure(error: Any) -> Exception:
    """A task's exception, as the driver raises it."""
    cause = error.cause
    if isinstance(cause, UsageError | JobError):
        return cause
    return JobError(f"a worker failed, so its install may be broken: {type(cause).__name__}: {cause}")


def _call(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)
