"""A script that waits until its parent has gone, then ends the private Ray which that parent started.

Ray's agents outlive a driver that is killed outright. They are known by a mark in their environment, or by
the logs that they hold open in its folder.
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
            renamed = process.name().startswith("ray::")  # which wipes the environment
            logs = [file.path for file in process.open_files()] if renamed else []
            if process.environ().get(MARK) == folder or any(path.startswith(f"{folder}/") for path in logs):
                ours += [process, *process.children(recursive=True)]
    for process in ours:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(ours, timeout=0.2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    reap(sys.argv[1])
