"""Who can write a file, and how root works on files with no more rights than another account has."""

import ctypes
import grp
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

NOBODY = 65534  # also stands for a whole group, or everyone


def writers_of(found: os.stat_result) -> frozenset[int]:
    """Besides root."""
    writers = {found.st_uid}
    is_sticky = stat.S_ISDIR(found.st_mode) and found.st_mode & stat.S_ISVTX
    by_group = found.st_mode & stat.S_IWGRP and found.st_gid not in (0, group_of(found.st_uid))
    if (by_group or found.st_mode & stat.S_IWOTH) and not is_sticky:
        writers.add(NOBODY)
    return frozenset(writers - {0})


def uid_of(account: str) -> int:
    """An account that does not exist counts as nobody."""
    try:
        return int(account) if account.isdecimal() else pwd.getpwnam(account or "root").pw_uid
    except KeyError:
        return NOBODY


def group_of(uid: int) -> int:
    try:
        return pwd.getpwuid(uid).pw_gid
    except KeyError:
        return NOBODY


def groups_of(uid: int) -> list[int]:
    return os.getgrouplist(name_of(uid), group_of(uid))


def home_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_dir
    except KeyError:
        return "/"


def name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def owner_text(uid: int, gid: int) -> str:
    try:
        return f"{name_of(uid)}:{grp.getgrgid(gid).gr_name}"
    except KeyError:
        return f"{name_of(uid)}:{gid}"


@contextmanager
def acting_as(uid: int) -> Iterator[None]:
    """This thread alone uses files as that account would. It changes nothing unless Guardian is root."""
    if os.geteuid() != 0 or uid == 0:
        yield
        return
    group, user = _libc().setfsgid(group_of(uid)), _libc().setfsuid(uid)
    try:
        if _libc().setfsuid(uid) != uid:  # it reports no error but by what it was before
            raise PermissionError(f"Guardian cannot act as {name_of(uid)}")
        yield
    finally:
        _libc().setfsuid(user)
        _libc().setfsgid(group)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
