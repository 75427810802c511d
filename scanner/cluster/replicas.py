"""The pool of actors that hold the networks on GPUs, and how CPU tasks feed it."""

import itertools
import logging
import os
import random
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import ray

from scanner.config import ScanSettings
from scanner.errors import JobError, UsageError

if TYPE_CHECKING:
    from scanner.models.replica import Inputs, Logits
    from scanner.pipeline.score import Submit

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600  # for a replica to come back, on a new node if need be
ANSWER_SECONDS = 60
DEVICE_VARIABLE = "GANSCAN_REPLICA_DEVICE"  # "cpu" tries a pool out on GPUs that are only declared


class ReplicaActor:
    def __init__(self, data: bytes, device: str) -> None:
        import torch

        from scanner.models.bundle import Bundle
        from scanner.models.replica import Replica

        if device == "cuda" and not torch.cuda.is_available():
            raise JobError("a node has a GPU, but its PyTorch cannot use CUDA; install a CUDA build, or pass --gpus 0")
        self._replica = Replica(Bundle.from_bytes(data, "the model"), device)

    def ready(self) -> None:
        pass

    def score(self, batch: Sequence["Inputs"]) -> "Logits":
        return self._replica(batch)


def start_replicas(settings: ScanSettings, bundle: Any) -> tuple[Any, ...]:
    """Replicas for the GPUs asked for, or for all that are there. None: each CPU worker runs the networks itself."""
    present = int(ray.cluster_resources().get("GPU", 0))
    if (settings.gpus or 0) > present:  # Ray would wait for them for ever, silently
        raise UsageError(f"--gpus {settings.gpus} was asked for, but the cluster has {present}")
    count = (present if settings.gpus is None else settings.gpus) * settings.replicas_per_gpu
    share = 10_000 // settings.replicas_per_gpu / 10_000  # Ray counts in ten-thousandths
    # No CPU is reserved: on a small node that would starve the tasks that feed the actor.
    actor: Any = ray.remote(num_cpus=0, num_gpus=share, max_restarts=-1)(ReplicaActor)
    replicas = tuple(actor.remote(bundle, os.environ.get(DEVICE_VARIABLE, "cuda")) for _ in range(count))
    try:
        ray.get(
            [replica.ready.options(max_task_retries=3).remote() for replica in replicas], timeout=2 * ANSWER_SECONDS
        )
    except ray.exceptions.RayError as error:
        for replica in replicas:
            ray.kill(replica)
        cause = "the GPUs are taken by other work" if isinstance(error, TimeoutError) else str(error).splitlines()[-1]
        if settings.gpus:
            raise JobError(f"the GPU replicas did not start: {cause}") from None
        log.warning("Using CPUs only, as the GPU replicas did not start: %s", cause)
        return ()
    return replicas


def through_actors(replicas: Sequence[Any]) -> "Submit":
    turns = itertools.cycle(random.sample(list(replicas), len(replicas)))
    resting: dict[Any, float] = {}

    def send(batch: Sequence["Inputs"]) -> tuple[Any, Any]:
        for replica in itertools.islice(turns, len(replicas)):
            if resting.get(replica, 0) < time.monotonic():
                break
        return replica, replica.score.remote(batch)

    def submit(batch: Sequence["Inputs"]) -> Callable[[], "Logits"]:
        sent = send(batch)

        def answer() -> "Logits":
            replica, reference = sent
            deadline = time.monotonic() + PATIENCE_SECONDS
            while True:
                try:
                    # Unlike `ray.get`, this keeps the task's CPU, so Ray does not start more tasks: back-pressure.
                    logits: Logits = reference.future().result(ANSWER_SECONDS)
                    return logits
                except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError, TimeoutError):
                    if time.monotonic() > deadline:
                        raise JobError(f"no GPU replica has answered for {PATIENCE_SECONDS} s") from None
                    resting[replica] = time.monotonic() + 10
                    time.sleep(0.2)
                    replica, reference = send(batch)

        return answer

    return submit
