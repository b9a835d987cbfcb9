"""A copy of a service's config in a temporary folder, to test a new text before it is written."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from machine.known import names
from machine.known.files import COPIED, ServiceFile
from machine.known.reading import names_in, read, real, status_of

# `nginx -t` creates these, and writes its complaints into the error log.
_WRITTEN = re.compile(
    rb"(?<![\w$])((?:access_log|error_log|pid|\w+_(?:temp|cache)_path)\s+[\"']?)(/[^\s;\"']+)"
)


class Mirror:
    """In the copies, each path of a config leads to its copy. All else in their folders is a link."""

    def __init__(self, root: str, files: Sequence[ServiceFile], candidates: Mapping[str, bytes]) -> None:
        self.root, self._candidates, self._is_filled = root, candidates, False
        self._paths = {each.path for each in files if each.role in COPIED} | set(candidates)
        self._folders = {folder for folder in map(names.parent, self._paths) if not names.is_shared(folder)}
        places = sorted(self._paths | self._folders, key=len, reverse=True)
        self._place = re.compile(
            f"(?<![\\w/.-])(?:{'|'.join(map(re.escape, places)) or '(?!)'})(?![\\w.-])".encode()
        )

    def fill(self) -> None:
        """Raises OSError if this account may not read a file that a candidate stands in for."""
        for path in self._candidates:
            read(path)
        self._is_filled = True
        for path in self._paths:
            Path(self.root + path).parent.mkdir(parents=True, exist_ok=True)
        for path in self._paths:
            copy, target = Path(self.root + path), real(path)
            with suppress(OSError):
                if target != path and target in self._paths:
                    copy.symlink_to(self.root + target)
                else:
                    data = self._candidates[path] if path in self._candidates else read(path)
                    copy.write_bytes(_WRITTEN.sub(self._elsewhere, self._moved(data)))
                    copy.chmod(0o700 if (found := status_of(target)) and found.st_mode & 0o111 else 0o600)
        above = {str(each) for folder in self._folders for each in Path(folder).parents}
        for folder in self._folders | {each for each in above if not names.is_shared(each)}:
            for name in names_in(folder):
                with suppress(FileExistsError):
                    Path(f"{self.root}{folder}/{name}").symlink_to(f"{folder}/{name}")

    def word(self, word: str) -> str:
        return self._moved(word.encode()).decode() if self._is_filled else word

    def _moved(self, data: bytes) -> bytes:
        return self._place.sub(lambda match: self.root.encode() + match[0], data)

    def _elsewhere(self, match: re.Match[bytes]) -> bytes:
        """A path whose folder is absent stays, as the test should fail for it."""
        path = match[2].decode(errors="replace").removeprefix(self.root)
        with suppress(OSError):
            if not path.startswith("/dev/") and status_of(names.parent(path)):
                return match[1] + f"{self.root}/{path.replace('/', '_')}".encode()
        return match[0]
