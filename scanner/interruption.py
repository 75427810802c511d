"""Ctrl-C and SIGTERM in the command, whose process then ends without taking Ray down step by step.

Ray's native code exits with status 1 when a check of its own fails, which cancelling tasks or shutting down among
running ones can bring about. A driver that simply goes is safe: Ray ends its tasks, and the reaper a private Ray.
"""

import signal
import threading

interrupted = threading.Event()


def catch_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the second is how `ray job stop` and Kubernetes ask
        signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    interrupted.set()
    raise KeyboardInterrupt
