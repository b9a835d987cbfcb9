"""A child that talks to a model or a notifier reads what strangers send, so it gives root up first."""

import ctypes
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

NOBODY = 65534
PR_SET_KEEPCAPS, PR_SET_NO_NEW_PRIVS = 8, 38
CAPABILITY_VERSION, CAP_DAC_READ_SEARCH = 0x20080522, 1 << 2


def give_up_root() -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    os.environ["HOME"] = "/nonexistent"
    # Installed under a strict umask, its own code is for root alone, so it has to keep the right to read.
    must_read = not all(map(_is_public, filter(os.path.exists, [*sys.path, __file__])))
    _hold_code()
    _hold_authorities()
    os.chdir("/")
    libc.prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0)
    try:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    except OSError:  # its unit or container forbids it; it can still shed root's capabilities
        must_read = False
    kept = CAP_DAC_READ_SEARCH * must_read
    libc.capset((ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(kept, kept))


def _is_public(path: str) -> bool:
    return bool(Path(path).stat().st_mode & stat.S_IROTH)


def _hold_code() -> None:
    """Python and Guardian may lie in root's home. A folder that is held open stays in reach."""
    held = {each: _held(each) for each in sys.path if Path(each).is_dir() and not _is_in_reach(each)}
    sys.path[:] = [held.get(each, each) for each in sys.path]
    for module in list(sys.modules.values()):
        if isinstance(places := getattr(module, "__path__", None), list):
            places[:] = [each if _is_in_reach(each) else _held(each) for each in places]


def _hold_authorities() -> None:
    for name in "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
        with suppress(KeyError, OSError):
            data = Path(os.environ[name]).read_bytes()
            copy = ctypes.CDLL(None).memfd_create(b"authorities", 0)
            os.write(copy, data)
            os.environ[name] = f"/proc/self/fd/{copy}"
    with suppress(KeyError, OSError):
        os.environ["SSL_CERT_DIR"] = ":".join(map(_held, os.environ["SSL_CERT_DIR"].split(":")))


def _is_in_reach(folder: str) -> bool:
    return all(each.stat().st_mode & stat.S_IXOTH for each in Path(folder).resolve().parents)


def _held(folder: str) -> str:
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}"
