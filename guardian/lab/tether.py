"""Runs a command that dies with its parent, so that a killed evaluation leaves nothing running."""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1


def tethered(*argv: str) -> tuple[str, ...]:
    return sys.executable, "-I", "-S", __file__, str(os.getpid()), *argv


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() == int(sys.argv[1]):
        os.execv(sys.argv[2], sys.argv[2:])
