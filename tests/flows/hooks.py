"""A user's metric hook that goes wrong in the ways listed, one per call, and then works."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

from quantmill import BadInput


def metric(predictions, rows, faults, stem):
    print("a hook's own output")
    calls = Path(stem).parent
    done = len(list(calls.glob("call-*")))
    (calls / f"call-{done}").write_text(str(os.getppid()))
    match faults[done] if done < len(faults) else None:
        case "segfault":
            ctypes.string_at(0)
        case "killed":  # as the kernel does when memory runs out
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            ctypes.CDLL(None).sleep(600)
        case "lose the worker":
            os.kill(os.getppid(), signal.SIGKILL)
            ctypes.CDLL(None).sleep(600)
        case "bad input":
            raise BadInput("row 3 has no label")
    return {"score": 1.0}
