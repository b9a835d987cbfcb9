"""`include`: a config that is spread over several files."""

from pathlib import Path
from typing import Any

from guardian.config.locate import ConfigError, read_toml, resolve

MOST_FILES = 500
_NAMED = ("sensor", "rule", "action", "goal", "role")  # each of these tables may come from any file
_ONLY_IN_MAIN = ("include", "state_dir")  # so that `guardian status` works while another file is broken


class Spread:
    """The tables of a file and of those that it includes, as one. Raises ConfigError."""

    def __init__(self, path: Path) -> None:
        self._path, self._origins = path, dict[str, Path]()
        self.table: dict[str, Any] = {}
        self._add(path, read_toml(path))
        named = [resolve(each, path.parent) for each in self._included()]
        files = {file.resolve(): file for each in named for file in _files_at(each, path)}
        files.pop(path.resolve(), None)
        if len(files) > MOST_FILES:
            raise ConfigError(f"{path}: include: more than the limit of {MOST_FILES} files")
        for file in files.values():
            self._add(file, read_toml(file))
        self.included = tuple(dict.fromkeys([*named, *files.values()]))

    def _included(self) -> list[str]:
        given = self.table.get("include", [])
        names = given if isinstance(given, list) else [given]
        if not all(isinstance(name, str) and name and "\0" not in name for name in names):
            raise ConfigError(f'{self._path}: include: expected a folder or a file, such as "guardian.d"')
        return names

    def _add(self, file: Path, table: dict[str, Any]) -> None:
        for spelled, value in table.items():
            key = spelled.lower()
            if key in _ONLY_IN_MAIN and file != self._path:
                raise ConfigError(f"{file}: {spelled}: can only be set in {self._path}")
            if key in _NAMED and isinstance(value, dict) and key not in self._origins:
                for name in value:
                    self._claim(f"{key}.{name}", file)
                self.table[key] = self.table.get(key, {}) | value
            elif key == "model" and isinstance(value, list) and key not in self._origins:
                for model in value:
                    self._claim(f"model[{len(self.table.setdefault(key, []))}]", file)
                    self.table[key].append(model)
            else:
                self._claim(key, file)
                self.table[key] = value

    def _claim(self, where: str, file: Path) -> None:
        if (first := self._origins.get(where)) == file:
            raise ConfigError(f"{file}: {where}: is given twice, in different letter case")
        if first or where in self.table:
            raise ConfigError(f"{file}: {where}: is already defined in {first or 'an earlier file'}")
        self._origins[where] = file

    def origin(self, message: str) -> Path:
        """The file that an error is about, by the key that it starts with."""
        about = (
            file for where, file in self._origins.items() if message.startswith((f"{where}.", f"{where}:"))
        )
        return next(about, self._path)


def _files_at(place: Path, main: Path) -> list[Path]:
    """An editor's drafts and backups are hidden, or end otherwise."""
    try:
        found = sorted(place.iterdir())
    except NotADirectoryError:
        return [place]
    except OSError as error:
        raise ConfigError(f"{main}: include: {place}: {error.strerror}") from None
    return [file for file in found if file.suffix.lower() == ".toml" and not file.name.startswith(".")]
