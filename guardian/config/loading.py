"""From a file, or from none, to a config in which every name refers to something."""

import os
import re
import socket
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from msgspec.structs import replace

from guardian.config import fleet, locate, stand_ins
from guardian.config.including import Spread
from guardian.config.kinds import ACTIONS, SENSORS, Kinds
from guardian.config.reader import Reader, Wrong, nearest
from guardian.config.roles import BUILT_IN_ROLES, RESERVED_TOOLS
from guardian.config.shorthand import spelled_out
from guardian.config.tables import Config, File, Part, Table


def load(path: Path | None, reader: Reader | None = None) -> Config:
    spread = Spread(path) if path else None
    table = spread.table if spread else {"model": model_from_environment(), "discover": {}}
    included = spread.included if spread else ()
    try:
        return replace(
            _build(path, table, reader or Reader(path.parent if path else Path.cwd())), included=included
        )
    except Wrong as error:
        raise wrong_config(path, error) from None


def wrong_config(path: Path | None, error: Exception) -> locate.ConfigError:
    with suppress(locate.ConfigError):  # a file may have changed since
        path = path and Spread(path).origin(str(error))
    return locate.ConfigError(f"{path or 'GUARDIAN_MODEL, OPENAI_BASE_URL or GUARDIAN_PRICE'}: {error}")


def model_from_environment() -> list[Table]:
    if not (name := os.environ.get("GUARDIAN_MODEL")):
        return []
    model: Table = {"name": name}
    if url := os.environ.get("OPENAI_BASE_URL"):
        model["base_url"] = url
    if os.environ.get("OPENAI_API_KEY"):
        model["api_key_env"] = "OPENAI_API_KEY"
    if price := os.environ.get("GUARDIAN_PRICE"):
        if not (found := re.fullmatch(r"\s*(\d*\.?\d+)\s*,\s*(\d*\.?\d+)\s*", price)):
            raise locate.ConfigError('GUARDIAN_PRICE: expected USD per million tokens as "input,output"')
        model["price"] = {"input": found[1], "output": found[2]}
    return [model]


def _build(path: Path | None, table: Table, reader: Reader) -> Config:
    file = reader.read(table, File, "")
    for kind in ("sensor", "rule", "action", "goal", "role"):
        for name in getattr(file, kind):
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
                raise Wrong(f"{kind}.{name}", "a name has at most 64 letters, digits, _ and -")
    built_in, added = stand_ins.names(file), stand_ins.tables_to_add(file) if file.discover else {}
    state_dir = locate.state_dir(path, table)
    if is_enrolled := bool(file.mqtt) and os.access(state_dir / fleet.ROSTER, os.F_OK):
        if fleet.SENSOR in file.sensor:
            raise Wrong(f"sensor.{fleet.SENSOR}", "the fleet has a sensor of this name; rename yours")
        for kind, named in fleet.TABLES.items():
            unwritten = {name: each for name, each in named.items() if name not in getattr(file, kind)}
            added[kind] = added.get(kind, {}) | unwritten
    elif fleet.SENSOR not in file.sensor:  # a host that is revoked from afar must still be able to start
        file = replace(
            file, rule={name: rule for name, rule in file.rule.items() if rule.watch != fleet.SENSOR}
        )
    if added:
        more = reader.read(added, File, "")
        file = replace(file, **{kind: getattr(file, kind) | getattr(more, kind) for kind in added})
    file = replace(file, rule={name: spelled_out(name, rule) for name, rule in file.rule.items()})
    config = Config(
        path=path,
        folder=reader.folder,
        state_dir=state_dir,
        name=file.name or socket.gethostname(),
        zone=_zone(file.timezone),
        file=file,
        sensors={name: _part(reader, SENSORS, name, table) for name, table in file.sensor.items()},
        actions={name: _part(reader, ACTIONS, name, table) for name, table in file.action.items()},
        secrets=tuple(reader.secrets + _plain_secrets(file)),
        secret_files=tuple(reader.secret_files),
        built_in=built_in,
        is_enrolled=is_enrolled,
    )
    _check_references(config)
    return config


def added_tables(path: Path | None, config: Config) -> dict[str, dict[str, Table]]:
    """Those that `[discover]` adds to the owner's own, or would add."""
    written, file = Spread(path).table if path else {}, config.file
    own: dict[str, Any] = {
        kind: {name: getattr(file, kind)[name] for name in written.get(kind, ())} for kind in stand_ins.KINDS
    }
    return stand_ins.tables_to_add(replace(file, **own))


def _zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() in known:
            return ZoneInfo(known[name.lower()])
        raise Wrong("timezone", f"{name!r} is not a time zone{nearest(name, known.values())}") from None


def _part(reader: Reader, kinds: Kinds, name: str, table: Table) -> Part:
    where = f"{kinds.table}.{name}"
    if (given := stand_ins.type_of(table)) is None:
        raise Wrong(f"{where}.type", f"is missing{nearest('', kinds.names())}")
    kind = kinds.load(given, f"{where}.type")
    rest = {key: value for key, value in table.items() if key.lower() != "type"}
    return Part(given, kind, reader.read(rest, kind.Settings, where))


def _plain_secrets(file: File) -> list[str]:
    keys = [model.api_key or os.environ.get(model.api_key_env) for model in file.model]
    others = (
        file.mqtt and file.mqtt.password,
        file.web and file.web.token,
        file.heartbeat and file.heartbeat.url,
    )
    return [secret for secret in (*keys, *others, *file.notify.secrets) if secret]


def must_exist(where: str, name: str, what: str, valid: Any) -> None:
    if name not in valid:
        raise Wrong(where, f'there is no {what} "{name}"{nearest(name, valid)}')


def _check_references(config: Config) -> None:
    file = config.file
    for kind, parts in ("sensor", config.sensors), ("action", config.actions):
        for name, part in parts.items():
            if part.kind.needs_broker and file.mqtt is None:
                raise Wrong(f"{kind}.{name}", 'needs a broker; add [mqtt] with url = "mqtt://localhost:1883"')
    for name, part in config.sensors.items():
        if part.type == "checkin" and file.web is None:
            raise Wrong(f"sensor.{name}", "needs the web page, which takes its calls; add a [web] table")
    for name in sorted(file.action.keys() & RESERVED_TOOLS):
        raise Wrong(f"action.{name}", "is the name of a built-in tool; choose another")
    for name in sorted(file.goal.keys() & file.rule.keys()):
        raise Wrong(f"goal.{name}", "is also the name of a rule; choose another")
    _check_scopes(file)
    for name, role in file.role.items():
        if not role.instructions and name not in BUILT_IN_ROLES:
            raise Wrong(f"role.{name}.instructions", "is missing")
    for name, goal in file.goal.items():
        if not file.model:
            raise Wrong(f"goal.{name}", "needs a model; add a [[model]] table")
        if goal.cron:
            _check_cron(f"goal.{name}.cron", goal.cron)


def _check_scopes(file: File) -> None:
    """What rules, goals and roles refer to."""
    rules = {f"rule.{name}": rule for name, rule in file.rule.items()}
    goals = {f"goal.{name}": goal for name, goal in file.goal.items()}
    roles = {f"role.{name}": role for name, role in file.role.items()}
    for where, scope in (rules | goals | roles).items():
        if scope.model:
            must_exist(f"{where}.model", scope.model, "model", [model.name for model in file.model])
    for name, rule in file.rule.items():
        for key, call in ("fix", rule.fix), ("on_clear", rule.on_clear):
            if call and "action" in call:
                must_exist(f"rule.{name}.{key}.action", str(call["action"]), "action", file.action)
        for other in (each for each in rule.depends_on if ":" not in each):  # subjects come and go
            must_exist(f"rule.{name}.depends_on", other, "other rule", file.rule.keys() - {name})
    for where, manager in (rules | goals).items():
        for action in manager.actions:
            must_exist(f"{where}.actions", action, "action", file.action)
        for role in () if isinstance(manager.team, bool) else manager.team:
            must_exist(f"{where}.team", role, "role", BUILT_IN_ROLES | file.role)
    judges = {f"{where}.verify": rule.verify for where, rule in rules.items()}
    judges |= {f"{where}.check": goal.check for where, goal in goals.items() if isinstance(goal.check, str)}
    level_rules = [name for name, rule in file.rule.items() if not rule.is_for_lines]
    for where, judge in judges.items():
        if judge:
            must_exist(where, judge, "rule on a reading", level_rules)


def _check_cron(where: str, line: str) -> None:
    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(line, datetime.now()))
    except (CronSimError, StopIteration) as error:
        raise Wrong(
            where, f'{str(error) or "it never comes"}; write five fields, as in "0 3 * * sun"'
        ) from None
