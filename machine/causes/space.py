"""Why a mount is full or broken, and whether freeing space would mend it."""

import os
import re
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from machine.causes.base import Cause, Option
from machine.known.accounts import name_of
from machine.space import amount, kernel
from machine.space.holders import DELETED
from machine.space.mounts import Mount, holder, inode_share, mounts, real_fstab, resolved, used_share
from machine.space.survey import File, Survey
from machine.spare import logs
from machine.spare.caches import caches
from machine.spare.naming import users_of

FULL, CLEAR = 90, 85  # per cent, as in the built-in rules
PATIENCE = 20  # seconds
MOST_JUDGED = 5  # files
_BACKUP = re.compile(r"(?i)backup|\bdumps?\b|\.(bak|tgz|tar(\.\w+)?|sql\.\w+)$")
_looks: dict[str, "Future[Cause]"] = {}  # the last for each mount, so that a dead one holds only one thread


class Spare(NamedTuple):
    """Something that `free_space` may shrink."""

    path: str
    frees: int
    story: str  # what it is, as the subject of a sentence
    grounds: tuple[str, ...] = ()
    advice: str = ""


def why_full(mount: Path) -> Cause:
    """For a mount point, or any path on the mount. It takes about a second."""
    table = mounts()
    path = resolved(mount, table)
    found = holder(path, table)
    if found.point != path and (line := real_fstab(table).get(path)):
        advice = (
            f"Connect it and run `mount {path}`, or correct /etc/fstab. Start nothing on the bare folder."
        )
        grounds = (f"fstab has {line.source} at {path}",)
        return Cause(f"{line.source} is not mounted at {path}.", grounds, advice, needs_person=True)
    if found.kind == "autofs":
        return Cause(f"{path} waits for its automounter, and is not mounted just now.")
    look = _looks.get(found.point)
    if look is None or look.done():
        look = _looks[found.point] = Future()
        threading.Thread(target=_look, args=(found, table, look), name="space", daemon=True).start()
    try:
        return look.result(PATIENCE)
    except OSError as error:
        why = "does not answer" if isinstance(error, TimeoutError) else f"cannot be read: {error.strerror}"
        advice = f"Check {found.source} and the way to it, and then mount {found.point} again."
        return Cause(f"{found.point} {why}.", tuple(kernel.disk_errors(found)), advice, needs_person=True)


def _look(mount: Mount, table: list[Mount], look: "Future[Cause]") -> None:
    try:
        look.set_result(_broken(mount) or _filled(mount, table))
    except Exception as error:  # raised again by whoever waits
        look.set_exception(error)


def _broken(mount: Mount) -> Cause | None:
    point, source = mount.point, mount.source
    if errors := kernel.disk_errors(mount):
        text = f"{source} gives errors" + f", and {point} has turned read-only" * mount.is_frozen
        advice = f"Copy what matters from {point} first. Then check the disk and its cable, and run fsck."
        return Cause(f"{text}.", tuple(errors), advice, needs_person=True)
    if mount.is_frozen or "ro" in mount.options:
        advice = (
            f"Look for disk errors with `journalctl -k`. If there are none, `mount -o remount,rw {point}`."
        )
        grounds = (f"{source} is mounted at {point} with ro",)
        return Cause(f"{point} is mounted read-only.", grounds, advice, needs_person=True)
    return None


def _filled(mount: Mount, table: list[Mount]) -> Cause:
    space = os.statvfs(mount.point)
    used, inodes = used_share(space), inode_share(space) or 0
    half = (space.f_blocks - space.f_bfree) * space.f_frsize / 2 if used > CLEAR else 0
    survey = Survey(mount, table, sought=half)
    facts = [f"{mount.point} is {used:.0f}% full, with {amount(space.f_bavail * space.f_frsize)} free"]
    if not survey.is_whole:
        facts.append(f"only {survey.entries[mount.point]:,} of its entries could be counted")
    if inodes > CLEAR and (inodes > FULL or used <= CLEAR):
        return _crowded(survey, [f"{mount.point} has used {space.f_files - space.f_ffree:,} inodes", *facts])
    files = survey.files
    large = [each for each in files if each.size > space.f_blocks * space.f_frsize / 200 or each.growth]
    if used <= CLEAR:  # so it is only filling up, and what stands still is not to blame
        files = large = sorted(
            (each for each in large if each.is_being_written), key=lambda each: -each.growth
        )
        if not files:
            return Cause(f"{mount.point} has room, and no large file on it grows just now.", tuple(facts))
    spares, verdicts = _spares(large[: MOST_JUDGED if used > CLEAR else 1])
    if used > CLEAR:
        spares = sorted([*spares, *_cached(mount, table)], key=lambda each: -each.frees)
    freed = sum(each.frees for each in spares)
    if not spares or used_share(space, freed) > FULL:
        facts += [f"trimming logs and caches would free only {amount(freed)}"] * bool(spares)
        if survey.accounted < half:
            return _out_of_sight(survey, facts)
        return _data(survey, files, verdicts, facts, is_full=used > CLEAR)
    while spares[1:] and used_share(space, freed - spares[-1].frees) < CLEAR:
        freed -= spares.pop().frees
    after, first = used_share(space, freed), spares[0]
    text = f"{first.story} {'fills' if used > CLEAR else 'is filling'} {mount.point}."
    reason = f"it frees {amount(freed)}, which leaves {mount.point} {after:.0f}% full"
    option = Option("free_space", {"paths": sorted({each.path for each in spares})}, reason, after < CLEAR)
    grounds = (*(ground for each in spares for ground in each.grounds), *facts)
    return Cause(text[0].upper() + text[1:], grounds, first.advice, (option,))


def _spares(files: list[File]) -> tuple[list[Spare], dict[str, str]]:
    """The logs among them, and why each of the others must stay."""
    spares, verdicts = [], {}
    for file in files:
        try:
            with logs.opened(file.path, file.holders) as opened:
                named, last = logs.judge(file.path, opened, file.holders), logs.last_line(opened)
                frees = file.size - logs.kept_of(opened)
        except (logs.NotALog, OSError) as why:
            verdicts[file.path] = why.strerror or str(why) if isinstance(why, OSError) else str(why)
            continue
        writer = _writer(file) or (named.by if named.by != "logrotate" else "")
        advice = f"Find out why {writer or 'its writer'} logs so much, or it will fill up again."
        if file.is_deleted:
            advice = f"Restart {file.holders[0].name}, and have it reopen its log after each rotation."
        grounds = [_about(file), named.how, *[f"its last line: {last}"] * bool(last)]
        spares += [Spare(file.path, frees, _story(file, "log", writer), tuple(grounds), advice)] * (frees > 0)
    return spares, verdicts


def _cached(mount: Mount, table: list[Mount]) -> list[Spare]:
    spares = []
    for cache in caches():
        with suppress(OSError):
            if holder(cache.folder, table).device == mount.device and (size := sum(cache.spare().values())):
                advice = "Lower SystemMaxUse in journald.conf, so that it stays small." * cache.is_journal
                grounds = (f"{cache.title} holds {amount(size)} that may go",)
                spares.append(Spare(cache.folder, size, cache.title, grounds, advice))
    return spares


def _data(
    survey: Survey, files: list[File], verdicts: dict[str, str], facts: list[str], is_full: bool
) -> Cause:
    folder, point = survey.heaviest(survey.bytes), survey.point
    grounds = [_about(each) + f"; {verdicts.get(each.path)}" * (each.path in verdicts) for each in files[:3]]
    if not files:
        return _out_of_sight(survey, facts)
    file = files[0]
    kind = (
        "database file"
        if logs.is_of_database(file.path)
        else "backup"
        if _BACKUP.search(file.path)
        else "file"
    )
    advice = f"Move or delete what you can spare, or make {point} larger. Guardian deletes no data."
    if kind == "database file":
        advice = f"Never delete a database's files by hand. Have it compact them, or make {point} larger."
    if is_full and file.size < survey.bytes[folder] / 2:
        text = f"The {kind}s in {folder} ({amount(survey.bytes[folder])}) fill {point}."
        if not file.path.startswith(folder):
            text = f"The files in {folder} ({amount(survey.bytes[folder])}) fill {point}."
        grounds.insert(
            0, f"{folder} holds {amount(survey.bytes[folder])} in {survey.entries[folder]:,} entries"
        )
    else:
        text = f"{_story(file, kind, _writer(file))} {'fills' if is_full else 'is filling'} {point}."
        if file.is_deleted and file.holders:
            keeper = file.holders[0]
            advice = (
                f"It is lost once {keeper.name} ends. Copy {keeper.link} to another disk before a restart."
            )
        elif file.is_being_written and (writer := _writer(file)):
            advice = f"Stop {writer} if it should not write this. {advice}"
    return Cause(text, (*grounds, *facts), advice, needs_person=True)


def _out_of_sight(survey: Survey, facts: list[str]) -> Cause:
    folder, point = survey.heaviest(survey.bytes), survey.point
    text = f"Guardian could account for only {amount(survey.accounted)} of what fills {point}."
    grounds = (f"{folder} holds {amount(survey.bytes[folder])}", *map(_about, survey.files[:2]), *facts)
    advice = f"Run `du -x {point}` as root, and look for snapshots and for files under mount points."
    return Cause(text, grounds, advice, needs_person=True)


def _crowded(survey: Survey, facts: list[str]) -> Cause:
    folder = survey.heaviest(survey.entries)
    count = f"{'' if survey.is_whole else 'at least '}{survey.entries[folder]:,}"
    text, grounds = f"{folder} holds {count} entries, which use up the inodes of {survey.point}", []
    if sample := next((file for place, file in survey.samples.items() if place.startswith(folder)), None):
        owner = sample.status.st_uid
        grounds.append(f"one of them is {sample.path}, of the account {name_of(owner)}")
        if user := users_of(folder, owner):
            text += f"; {user} uses that folder"
    advice = f"Delete what is no longer needed in {folder}, and have its writer clean up after itself."
    return Cause(f"{text}.", (*grounds, *facts), advice, needs_person=True)


def _writer(file: File) -> str:
    return next((each.name for each in file.holders if each.writes), "")


def _story(file: File, kind: str, writer: str) -> str:
    named = f"{kind} {file.path.removesuffix(DELETED)} ({amount(file.size)})"
    if file.is_deleted and file.holders:
        return f"The deleted {named}, which {file.holders[0].name} still holds open,"
    return f"The {named}" + f", which {writer} writes," * bool(writer)


def _about(file: File) -> str:
    return f"{file.path} takes {amount(file.size)}" + f", and grows by {amount(file.growth)} a second" * bool(
        file.growth
    )
