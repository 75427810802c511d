"""A script that waits until its parent has gone, then ends the private Ray which that parent started.

Ray's agents outlive a driver that is killed outright. They are known by a mark in their environment.
"""

import contextlib
import shutil
import sys

MARK = "GANSCAN_RAY_FOLDER"


def reap(folder: str) -> None:
    import psutil

    sys.stdin.read()
    ours = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == folder:
                ours += [process, *process.children(recursive=True)]
    for process in ours:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(ours, timeout=0.2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    reap(sys.argv[1])
