"""Short-lived processes that hold the heavy libraries, so that the daemon stays small."""

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

GRACE = 0.5  # seconds from SIGTERM to SIGKILL, in which git removes its index.lock
# The functions of this package talk to models, notifiers and the web, and so run without root; but for one.
HUMBLE, NEEDS_ROOT = "guardian.io.child.", "guardian.io.child.processes:"
# These mostly wait for the network, so one child runs any number of them. One for each would take 60 MiB.
SHARED = ("guardian.io.child.chat:", "guardian.io.child.notify:", "guardian.io.child.price_table:")


class _Child:
    def __init__(self, is_humble: bool) -> None:
        self.is_humble, self.idle_since = is_humble, 0.0
        self.calls = 0  # under way
        self.is_spoilt = False  # one got no answer, so it is ended as soon as the others have theirs
        self._door, theirs = socket.socketpair()
        self._lifeline, watched = socket.socketpair()
        arguments = [str(theirs.fileno()), *["humble"] * is_humble]
        with theirs, watched:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("__main__.py"), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), watched.fileno()),
                env={name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")},
                start_new_session=True,  # a group of its own, out of reach of the terminal's Ctrl-C
            )
            # When our end closes, however we die, the kernel sends SIGTERM to the child's whole group.
            # PR_SET_PDEATHSIG would miss its subprocesses, and fire when the starting *thread* ends.
            fcntl.fcntl(watched, fcntl.F_SETOWN, -self.process.pid)
            fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGTERM)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)

    def exchange(self, request: bytes, deadline: float) -> bytes:
        """Each call has a channel of its own, which the child serves in a thread."""
        channel, theirs = socket.socketpair()
        with channel:
            with theirs:
                socket.send_fds(self._door, [b"."], [theirs.fileno()])
            _limit(channel, deadline)
            channel.sendall(request, socket.MSG_NOSIGNAL)
            reply = bytearray()
            while not reply.endswith(b"\n"):
                _limit(channel, deadline)
                if not (part := channel.recv(65536)):
                    raise ConnectionResetError
                reply += part
        return bytes(reply)

    def kill(self) -> None:
        """Ends and reaps it. A thread that waits in `exchange` sees the channel close."""
        deadline = time.monotonic() + GRACE
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGTERM)
            while time.monotonic() < deadline:
                time.sleep(0.002)
                self.process.poll()
                os.killpg(self.process.pid, 0)  # raises once the group is empty
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # stuck on a dead mount; subprocess reaps it later
            self.process.wait(GRACE)

    def discard(self) -> None:
        """Only for the last thread that holds the child, so that no socket closes under a reader."""
        self.kill()
        self._door.close()
        self._lifeline.close()


def _limit(channel: socket.socket, deadline: float) -> None:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    channel.settimeout(left)


class Children:
    """Implements `actuators.base.Offload`. With no child alive it has no thread either."""

    def __init__(self, idle: float = 20.0) -> None:
        self._idle = idle
        self._lock = threading.Lock()
        self._resting: list[_Child] = []  # the longest idle first
        self._busy: set[_Child] = set()
        self._shared: _Child | None = None  # a busy one that takes more calls
        self._closed = False
        self._timer: threading.Timer | None = None

    def call(self, function: str, arguments: dict[str, Any], timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        request = json.dumps([function, arguments]).encode() + b"\n"
        is_exposed = function.startswith(HUMBLE) and not function.startswith(NEEDS_ROOT)
        child = self._take(is_humble=is_exposed and os.geteuid() == 0, is_shared=function.startswith(SHARED))
        reply = b""
        try:
            reply = child.exchange(request, deadline)
        except TimeoutError:
            raise TimeoutError(f"{function} did not finish within {timeout:.3g} s") from None
        except OSError:
            raise ChildProcessError(f"the process that ran {function} ended without an answer") from None
        finally:
            self._give_back(child, healthy=bool(reply))
        worked, result = json.loads(reply)
        if not worked:
            raise ChildProcessError(result)
        return result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            resting, self._resting = self._resting, []
            busy = list(self._busy)
            if self._timer:
                self._timer.cancel()
        for child in busy:
            child.kill()
        for child in resting:
            child.discard()

    def _take(self, is_humble: bool, is_shared: bool) -> _Child:
        with self._lock:
            if self._closed:
                raise ChildProcessError("Guardian is stopping")
            child = self._shared if is_shared and self._shared else self._free_child(is_humble)
            if is_shared:
                self._shared = child
            child.calls += 1
            self._busy.add(child)
            return child

    def _free_child(self, is_humble: bool) -> _Child:
        for ended in [each for each in self._resting if each.process.poll() is not None]:
            self._resting.remove(ended)
            ended.discard()
        alike = [at for at, each in enumerate(self._resting) if each.is_humble == is_humble]
        try:
            return self._resting.pop(alike[-1]) if alike else _Child(is_humble)
        except OSError as error:
            raise ChildProcessError(f"cannot start a process: {error}") from error

    def _give_back(self, child: _Child, healthy: bool) -> None:
        with self._lock:
            child.calls -= 1
            child.is_spoilt |= not healthy
            if child is self._shared and (child.is_spoilt or not child.calls):
                self._shared = None
            if child.calls:
                return
            self._busy.remove(child)
            if not (child.is_spoilt or self._closed):
                child.idle_since = time.monotonic()
                self._resting.append(child)
                self._schedule()
                return
        child.discard()

    def _schedule(self) -> None:
        if self._resting and not self._timer:
            due = self._resting[0].idle_since + self._idle
            self._timer = threading.Timer(due - time.monotonic(), self._retire)
            self._timer.daemon = True
            self._timer.start()

    def _retire(self) -> None:
        """The parent ends idle children: one that left by itself could race with a new call."""
        with self._lock:
            expired = []
            while self._resting and self._resting[0].idle_since + self._idle <= time.monotonic():
                expired.append(self._resting.pop(0))
            self._timer = None
            self._schedule()
        for child in expired:
            child.discard()
