"""Where the web page is, and its token. It imports little, since notifications link to the page."""

import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from guardian.config.locate import ConfigError
from guardian.config.tables import Config, Web
from state.store import StorageError

TOKEN_FILE = "web-token"


def settings(config: Config) -> Web:
    if config.file.web is None:
        raise ConfigError(f"the web page is off; add a [web] table to {config.path or 'guardian.toml'}")
    return config.file.web


def token(config: Config) -> str:
    """The config's, or else one that is made once and kept in the state folder."""
    return settings(config).token or kept_token(config.state_dir / TOKEN_FILE)


def kept_token(path: Path) -> str:
    """Makes it, if the file does not exist."""
    try:
        if not path.exists():
            _make_token(path)
        if kept := Web(token=path.read_text("utf-8-sig").strip()).token:
            return kept
        raise ValueError("it is empty")
    except OSError as error:
        raise StorageError(f"cannot keep a token in {path}: {error.strerror}") from None
    except ValueError:
        raise StorageError(f"{path} does not hold a token; delete it to get a new one") from None


def _make_token(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Made aside and linked, so that the daemon and a command that race agree on one whole token.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        # The redactor knows this shape, and masks it wherever it turns up.
        print(f"tk_{os.urandom(20).hex()}", file=draft, flush=True)
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)


def link(config: Config, path: str = "/") -> str:
    """Never holds the token: links go into notifications."""
    web = settings(config)
    if web.public_url:
        return web.public_url.rstrip("/") + path
    host, port = web.address
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{path}"
