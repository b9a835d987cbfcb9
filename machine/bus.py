"""D-Bus connections to systemd's managers: the system's, and each user's."""

import os
import pwd
import socket
import struct
import time
from collections import deque
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

from jeepney import DBusAddress, HeaderFields, MatchRule, Message, MessageType, message_bus, new_method_call
from jeepney.auth import BEGIN, make_auth_external
from jeepney.low_level import calc_msg_size

RUN = Path("/run")
TIMEOUT = 10.0
MAX_MESSAGE = 16 << 20  # bytes
MAX_SIGNALS = 20_000  # that may wait unread

SYSTEMD = "org.freedesktop.systemd1"
ROOT = "/org/freedesktop/systemd1"
_HEADER = 16  # bytes from which a message's size is known
_FORBIDDEN = "AccessDenied", "InteractiveAuthorizationRequired"


class Declined(OSError):
    """The manager answered with an error."""


class Manager(NamedTuple):
    account: str = ""  # empty for the system's
    uid: int = 0

    def subject(self, name: str) -> str:
        return f"unit:{self.account}/{name}" if self.account else f"unit:{name}"

    def __str__(self) -> str:
        return f"{self.account}'s systemd" if self.account else "systemd"


SYSTEM = Manager()


class Signal(NamedTuple):
    name: str
    path: str
    body: tuple[Any, ...]


def has_systemd() -> bool:
    return (RUN / "systemd/system").is_dir()


def user_managers() -> list[Manager]:
    """Those that run, whether or not this account may talk to them."""
    try:
        uids = sorted(int(name) for name in os.listdir(RUN / "user") if name.isdecimal())  # noqa: PTH208
    except OSError:
        return []
    return [manager_of(uid) for uid in uids if not _may_enter(uid) or os.access(_socket(uid), os.F_OK)]


def managers() -> list[Manager]:
    """Those that this account may talk to: all for root, and otherwise the system's and its own."""
    return [SYSTEM] * has_systemd() + [each for each in user_managers() if _may_enter(each.uid)]


def manager_of(uid: int) -> Manager:
    try:
        return Manager(pwd.getpwuid(uid).pw_name, uid)
    except KeyError:
        return Manager(str(uid), uid)


def locate(subject: str) -> tuple[Manager, str]:
    """The manager and the name of "unit:nginx.service" or "unit:lab/app.service"."""
    account, _, name = subject.removeprefix("unit:").rpartition("/")
    if not account:
        return SYSTEM, name
    try:
        return manager_of(int(account) if account.isdecimal() else pwd.getpwnam(account).pw_uid), name
    except (KeyError, ValueError):
        raise FileNotFoundError(f"there is no account {account}") from None


class Bus:
    """For one thread at a time. Every failure is an OSError.

    A user's bus admits no other account, and a small host may have no bus at all, so this talks to the
    manager's own socket as `systemctl` does. Only an ordinary account needs the system bus.
    """

    def __init__(self, manager: Manager, *, signals: bool = False) -> None:
        self.manager = manager
        self._signals: deque[Signal] | None = deque() if signals else None
        self._serials, self._received = count(1), bytearray()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._connect()
        except BaseException:
            self._socket.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def hang_up(self) -> None:
        """From any thread: whoever waits on it gets an OSError."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def call(self, method: str, signature: str | None = None, *body: Any, timeout: float = TIMEOUT) -> Any:
        """A method of the manager. Gives the first value of its answer, if there is one."""
        address = DBusAddress(ROOT, SYSTEMD, f"{SYSTEMD}.Manager")
        return self._ask(new_method_call(address, method, signature, body), timeout)

    def properties(self, path: str) -> dict[str, Any]:
        address = DBusAddress(path, SYSTEMD, "org.freedesktop.DBus.Properties")
        return plain(self._ask(new_method_call(address, "GetAll", "s", ("",)), TIMEOUT))

    def signal(self, timeout: float | None) -> Signal | None:
        """The next one, or None after the timeout."""
        deadline = None if timeout is None else time.monotonic() + timeout
        with suppress(TimeoutError):
            while not self._signals:
                self._receive(deadline)
        return self._signals.popleft() if self._signals else None

    def earlier_signals(self) -> list[Signal]:
        """Those that came before the last answer."""
        return [self._signals.popleft() for _ in range(len(self._signals))] if self._signals else []

    def _connect(self) -> None:
        self._socket.settimeout(TIMEOUT)
        is_shared = self.manager == SYSTEM and os.geteuid() != 0
        if self.manager == SYSTEM:
            self._socket.connect(str(RUN / ("dbus/system_bus_socket" if is_shared else "systemd/private")))
        else:
            self._connect_to_user()
        # In one piece: systemd overlooks a first message that arrives together with BEGIN.
        self._socket.sendall(b"\0" + make_auth_external() + BEGIN)
        answer, _, rest = self._socket.recv(256).partition(b"\r\n")
        self._received += rest  # signals may follow at once
        if not answer.startswith(b"OK "):
            raise PermissionError(f"{self.manager} does not admit this account")
        if is_shared:
            self._ask(message_bus.Hello(), TIMEOUT)
        if self._signals is not None:
            if is_shared:
                self._ask(message_bus.AddMatch(MatchRule(type="signal", sender=SYSTEMD)), TIMEOUT)
            self.call("Subscribe")

    def _connect_to_user(self) -> None:
        """The user controls that path, and could make it lead to a manager with more rights."""
        handle = os.open(_socket(self.manager.uid), os.O_PATH | os.O_NOFOLLOW)
        try:
            if os.fstat(handle).st_uid != self.manager.uid:
                raise PermissionError(f"the socket of {self.manager} belongs to another account")
            self._socket.connect(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)
        _, uid, _ = struct.unpack("3I", self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid != self.manager.uid:
            raise PermissionError(f"another account answers for {self.manager}")

    def _ask(self, question: Message, timeout: float) -> Any:
        serial, deadline = next(self._serials), time.monotonic() + timeout
        self._socket.settimeout(timeout)
        self._socket.sendall(question.serialise(serial=serial))
        while (answer := self._receive(deadline)).header.fields.get(HeaderFields.reply_serial) != serial:
            pass
        first = answer.body[0] if answer.body else None
        if answer.header.message_type == MessageType.error:
            name = answer.header.fields.get(HeaderFields.error_name, "")
            raise (PermissionError if name.endswith(_FORBIDDEN) else Declined)(first or name)
        return first

    def _receive(self, deadline: float | None) -> Message:
        try:
            self._fill(_HEADER, deadline)
            if (size := calc_msg_size(bytes(self._received[:_HEADER]))) > MAX_MESSAGE:
                raise OSError(f"{self.manager} sent more than {MAX_MESSAGE >> 20} MiB at once")
            self._fill(size, deadline)
            message = Message.from_buffer(bytes(self._received[:size]))
        except OSError:
            raise
        except Exception as error:  # the parser has no exception of its own
            raise OSError(f"{self.manager} sent something that is not D-Bus") from error
        del self._received[:size]
        if message.header.message_type == MessageType.signal and self._signals is not None:
            if len(self._signals) >= MAX_SIGNALS:
                raise OSError(f"{self.manager} sends signals faster than they can be read")
            fields = message.header.fields
            self._signals.append(
                Signal(fields.get(HeaderFields.member, ""), fields.get(HeaderFields.path, ""), message.body)
            )
        return message

    def _fill(self, size: int, deadline: float | None) -> None:
        while len(self._received) < size:
            self._socket.settimeout(None if deadline is None else max(0, deadline - time.monotonic()))
            try:
                data = self._socket.recv(1 << 16)
            except (BlockingIOError, TimeoutError):
                raise TimeoutError(f"{self.manager} does not answer") from None
            if not data:
                raise ConnectionResetError(f"{self.manager} closed the connection")
            self._received += data


def plain(variants: Any) -> dict[str, Any]:
    """Properties without their signatures."""
    try:
        return {name: value for name, (_, value) in variants.items()}
    except (AttributeError, TypeError, ValueError):
        raise OSError("systemd's answer holds no properties") from None


def _socket(uid: int) -> Path:
    return RUN / f"user/{uid}/systemd/private"


def _may_enter(uid: int) -> bool:
    return os.geteuid() in (0, uid)
