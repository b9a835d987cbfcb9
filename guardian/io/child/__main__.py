"""The child's side: answers `[function, arguments]` lines with `[worked, result]` lines."""

import json
import os
import signal
import sys
from importlib import import_module
from pathlib import Path


def answer(request: bytes) -> str:
    try:
        function, arguments = json.loads(request)
        module, name = function.split(":")
        return json.dumps([True, getattr(import_module(module), name)(**arguments)])
    except Exception as error:
        return json.dumps([False, f"{type(error).__name__}: {error}"])


def serve(channel: int, is_humble: bool) -> None:
    # SIGTERM is how the parent's death arrives, so it must work whatever was inherited.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.set_inheritable(channel, False)
    root = str(Path(__file__).parents[3])
    if root not in sys.path:  # run the same copy of Guardian as the parent
        sys.path.insert(0, root)
    if is_humble:
        import_module("guardian.io.child.rights").give_up_root()
    with open(channel, "rb") as requests, open(channel, "wb", closefd=False) as replies:
        for request in requests:
            replies.write(answer(request).encode() + b"\n")
            replies.flush()


if __name__ == "__main__":
    serve(int(sys.argv[1]), is_humble="humble" in sys.argv[2:])
