"""Settings for a whole process, and so only for one that is ours."""

import ctypes
import multiprocessing
import os
import platform
import threading


def die_with_parent() -> None:
    """Otherwise it would outlive a parent that is killed, and go on writing into the folder of the next job."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def keep_freed_memory() -> None:
    """Stop glibc handing each large tensor back to the kernel: mapping it again doubles a CPU step's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
