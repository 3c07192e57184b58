"""Faults for every Python process of a test cluster, raised where the process really touches a file."""

import errno
import os
import signal
import sys
import time

_WORKER = "default_worker.py"


def _take_order(path, name):
    """The content of the order file beside the dataset that `path` is in, if there is one."""
    order = os.path.join(path.partition("/dataset/")[0], name)  # noqa: PTH118, pathlib would raise events
    return os.readlink(order) if os.path.islink(order) else None  # noqa: PTH114, PTH115


def _on_event(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".mp4") and sys.argv[0].endswith(_WORKER):
        if "crashes" in os.path.basename(arguments[0]):  # noqa: PTH119
            os.kill(os.getpid(), signal.SIGSEGV)
        if "hangs" in os.path.basename(arguments[0]):  # noqa: PTH119
            time.sleep(600)
    if event in ("os.link", "os.rename") and "/dataset/" in (target := str(arguments[1])):
        if (full_at := _take_order(target, "disk-full-at")) and target.endswith(full_at):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if (order := _take_order(target, "kill-at")) and target.endswith(order.split()[0]):
            os.kill(int(order.split()[1]), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(_on_event)
if os.environ.get("BRIEF_RETRIES"):
    from pseudotrack import storage

    storage.retries.PAUSES = (0.2,)
