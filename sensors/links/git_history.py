"""The daemon's side of what git knows about a site. Without git or a repository, no rename is certain."""

from pathlib import Path
from typing import Any

from plumbing.programs import capture, inherited
from plumbing.tools import Offload

TIME_LIMIT = 20  # seconds for each question


class GitHistory:
    def __init__(self, children: Offload | None) -> None:
        self._children = children
        self._is_in_git: dict[Path, bool] = {}  # as `files` last found

    def files(self, folder: Path) -> list[Path]:
        """The files that git writes when something is staged or committed. Call this before a question."""
        argv = ["git", "-C", str(folder), "rev-parse", "--git-path", "index", "--git-path", "logs/HEAD"]
        try:
            status, output, _ = capture(argv, TIME_LIMIT, inherited(["PATH", "HOME", "XDG_CONFIG_HOME"]))
        except OSError:
            status, output = 1, b""
        self._is_in_git[folder] = not status
        return [] if status else [folder / line for line in output.decode(errors="replace").splitlines()]

    def renames(self, folder: Path) -> dict[str, str]:
        return self._ask("renames", folder) or {}

    def text_before_rename(self, folder: Path, file: str) -> str:
        return self._ask("text_before_rename", folder, file=file) or ""

    def _ask(self, function: str, folder: Path, **more: str) -> Any:
        if not (self._children and self._is_in_git.get(folder)):
            return None
        try:
            return self._children.call(
                f"sensors.links.renames:{function}", {"folder": str(folder), **more}, TIME_LIMIT
            )
        except OSError:
            return None
