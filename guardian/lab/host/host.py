"""What a test does with a host."""

import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psutil

from guardian.lab.host import disk, groups
from guardian.lab.host.image import root_folder
from guardian.lab.host.ports import LOOPBACK, LentPort
from guardian.lab.host.programs import PATH, HostError

BOOT_WITHIN = 180
ENVIRONMENT = {"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8"}


class Host:
    """Boots at the start of a `with` block. At its end, or the caller's, all that it ran and wrote is gone.

    It keeps tests apart from this machine, but is no defence against hostile code: its root is the real one.
    """

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        """Each folder is there at the same path, read-only. None may lie under /run."""
        self._folders = [str(folder.resolve()) for folder in folders]
        self._first: psutil.Process | None = None

    def __enter__(self) -> Self:
        keeper = sys.executable, "-P", "-m", "guardian.lab.host.keeper", str(root_folder()), *self._folders
        with ExitStack() as stack:
            self._said = stack.enter_context(tempfile.TemporaryFile("w+"))
            self._keeper = subprocess.Popen(
                ["unshare", "--mount", "--net", *keeper],
                env=ENVIRONMENT,
                stdin=subprocess.PIPE,
                stdout=self._said,
                stderr=self._said,
                start_new_session=True,  # Ctrl-C, or a kill of the caller's process group, must miss it
            )
            stack.callback(groups.remove, groups.kept_by(self._keeper.pid))  # if the keeper was killed
            stack.callback(self._keeper.communicate)  # closes its input, and waits
            self._await_boot(after=None)
            self.run(f"tar -c -C {disk.IMAGE_FOLDER} . | podman import --quiet - {disk.CONTAINER_IMAGE}")
            self._stack = stack.pop_all()
        self._lent: dict[int, LentPort] = {}
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        script: str,
        account: str = "root",
        *,
        status: int | None = 0,
        stdin: str = "",
        timeout: float = 300,
    ) -> str:
        """Runs lines of bash up to the first that fails, and gives all that they printed.

        An account other than root gets a login session of its own, as over ssh. HostError is raised for an
        exit status other than `status`; None allows any. It is also raised at the time limit, which does not
        end the script.
        """
        init = self._running_init()
        shell = ["bash", "-e", "-c", script]
        if account != "root":
            shell = ["runuser", "--login", "--shell=/bin/bash", account, "-c", f"exec {shlex.join(shell)}"]
        # In systemd's own group, the command is inside the tree that logind can give it a session in.
        argv = [
            *groups.joining(groups.groups_of(init.pid)),
            "nsenter",
            f"--target={init.pid}",
            "--all",
            *shell,
        ]
        # A pipe would stay open for as long as something that the script left running.
        with tempfile.TemporaryFile("a+", errors="replace") as output:
            try:
                ended: int | None = subprocess.run(
                    argv, env=ENVIRONMENT, input=stdin.encode(), stdout=output, stderr=output, timeout=timeout
                ).returncode
            except subprocess.TimeoutExpired:
                ended = None
            output.seek(0)
            text = output.read()
        if ended is None or status not in (None, ended):
            how = f"did not end within {timeout:g} s" if ended is None else f"ended with status {ended}"
            raise HostError(f"{account}'s command {how}:\n{script}\n", text)
        return text

    def write(self, path: str, text: str, account: str = "root", mode: int = 0o644) -> None:
        """Makes the folders too. A relative path starts at the home of an account other than root."""
        self.run(f"install -D -m {mode:o} <(cat) {shlex.quote(path)}", account, stdin=text)

    def path(self, path: str) -> Path:
        """Where this machine can read a file of the host's, with no process started. It must hold no link."""
        return Path(f"/proc/{self._running_init().pid}/root{path}")

    def lend_port(self, port: int, inside: int | None = None, server: str = LOOPBACK) -> None:
        """Makes a server, by default on this machine, answer on the host's loopback, also across reboots.

        It takes the place of any that was lent to that port before.
        """
        inside = inside or port
        if inside not in self._lent:
            self._lent[inside] = LentPort(Path(f"/proc/{self._keeper.pid}/ns/net"), inside, (server, port))
            self._stack.callback(self._lent[inside].close)
        self._lent[inside].outside = server, port

    def reboot(self) -> None:
        """Shuts it down cleanly, and waits until the same disk has booted again."""
        old = self._init()
        self.run("systemctl reboot", status=None)
        self._await_boot(after=old)

    def _running_init(self) -> psutil.Process:
        if not (self._first and self._first.is_running()):  # to find it, every process must be read
            self._first = self._init()
        if not self._first:
            raise HostError("the test host is not running")
        return self._first

    def _init(self) -> psutil.Process | None:
        """The host's first process, once it has become systemd and so is wholly inside."""
        with suppress(psutil.Error):
            for unshare in psutil.Process(self._keeper.pid).children():
                for nspawn in unshare.children():
                    for process in nspawn.children():
                        if process.name() == "systemd":
                            return process
        return None

    def _await_boot(self, after: psutil.Process | None) -> None:
        deadline, state = time.monotonic() + BOOT_WITHIN, ""
        while self._keeper.poll() is None and time.monotonic() < deadline:
            if self._init() not in (None, after):
                state = self.run("systemctl is-system-running --wait", status=None, timeout=BOOT_WITHIN)
                if state.strip() in ("running", "degraded"):
                    return
            time.sleep(0.1)
        self._said.seek(0)
        raise HostError(f"the test host did not boot: {state}{self._said.read()}")
