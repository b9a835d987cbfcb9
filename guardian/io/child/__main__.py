"""The child's side: on a channel for each call, answers `[function, arguments]` with `[worked, result]`."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_importing = threading.Lock()  # two threads that import at once can each meet a half-made module


def answer(request: bytes) -> str:
    try:
        function, arguments = json.loads(request)
        module, name = function.split(":")
        with _importing:
            call = getattr(import_module(module), name)
        return json.dumps([True, call(**arguments)])
    except Exception as error:
        return json.dumps([False, f"{type(error).__name__}: {error}"])


def attend(channel: int) -> None:
    with suppress(OSError), socket.socket(fileno=channel) as caller, caller.makefile("rb") as requests:
        caller.sendall(answer(requests.readline()).encode() + b"\n")  # the caller may have given up


def serve(door: int, is_humble: bool) -> None:
    # SIGTERM is how the parent's death arrives, so it must work whatever was inherited.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.set_inheritable(door, False)
    root = str(Path(__file__).parents[3])
    if root not in sys.path:  # run the same copy of Guardian as the parent
        sys.path.insert(0, root)
    if is_humble:
        import_module("guardian.io.child.rights").give_up_root()
    with socket.socket(fileno=door) as parent:
        while channels := socket.recv_fds(parent, 1, 1)[1]:
            os.set_inheritable(channels[0], False)
            threading.Thread(target=attend, args=channels, daemon=True).start()


if __name__ == "__main__":
    serve(int(sys.argv[1]), is_humble="humble" in sys.argv[2:])
