"""Faults for Ray workers, which have this folder on their path. A marker after a JPEG's end sets each one off."""

import errno
import os
import signal
import sys
import time


def first_time(name):
    try:
        os.mkdir(os.path.join(os.environ["FAULT_FOLDER"], name))
    except FileExistsError:
        return False
    return True


def install():
    import simplejpeg

    decode, fsync = simplejpeg.decode_jpeg, os.fsync

    def faulty_decode(data, **options):
        marker = bytes(data).rpartition(b"FAULT:")[2][:40].decode("ascii", "replace") if b"FAULT:" in data else ""
        if marker == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif marker.startswith("kill-once") and first_time(marker):
            os.kill(os.getpid(), signal.SIGKILL)
        elif marker == "hang" or (marker.startswith("stall-once") and first_time(marker)):
            time.sleep(600)
        elif marker == "slow":
            time.sleep(0.15)
        return decode(data, **options)

    def faulty_fsync(descriptor):
        if os.path.exists(os.path.join(os.environ["FAULT_FOLDER"], "disk-full")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    simplejpeg.decode_jpeg, os.fsync = faulty_decode, faulty_fsync


if sys.orig_argv[1:2] and sys.orig_argv[1].endswith("default_worker.py"):
    install()
