"""`guardian init`."""

import argparse
import os
import shlex
import socket
import sys
from getpass import getpass
from pathlib import Path

from guardian.cli.common import Failed, count, paint, start_logging, table
from guardian.config import locate
from guardian.config.mqtt import MqttSettings
from guardian.config.notify import TELEGRAM
from guardian.config.tables import check_url
from guardian.io import machine
from guardian.outputs.text import one_line
from guardian.setup import discover, files
from guardian.setup.first_config import MOST_DEVICES, Found, compose
from plumbing.words import plural
from sensors.host.disks import real_mounts

MODEL_SERVERS = ["http://localhost:11434/v1", "http://localhost:8080/v1"]  # Ollama, llama.cpp


def init_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--yes", "-y", action="store_true", help="look for a broker and a model without asking")
    add("--notify", metavar="URL", action="append", default=[], help="where to be told: an Apprise URL")
    add("--phone", action="store_true", help="only set up buttons on a phone, and print the table to add")
    add("--telegram-url", metavar="URL", default=TELEGRAM, help="default: %(default)s")
    add("--broker", metavar="URL", default=MqttSettings().url, help="default: %(default)s")
    add("--model-url", metavar="URL", action="append", help=f"default: {' and '.join(MODEL_SERVERS)}")
    add("--listen", metavar="SECONDS", type=count, default=3, help="for MQTT topics; default: %(default)s")
    add("--logs", metavar="FOLDER", type=Path, default="/var/log", help="default: %(default)s")


def init(args: argparse.Namespace) -> None:
    start_logging(args.notify)
    if args.phone:
        if not (tables := _ask_for_phone(args)):
            raise Failed("no phone was set up" + "; that takes a terminal" * (not sys.stdin.isatty()))
        print(f"\nAdd this to your config, keep that file private, and run `guardian reload`:\n\n{tables}")
        return
    path = Path(args.config or "guardian.toml").expanduser().absolute()
    if os.path.lexists(path):
        raise Failed(f"{path} exists and was left as it is; name a new file with --config FILE")
    args.model_url = args.model_url or MODEL_SERVERS
    _check_addresses(args)
    found = Found(gpus=discover.gpu_names(), logs=discover.access_logs(args.logs.absolute()))
    _say("Machine", "WSL2" if machine.is_wsl() else "Linux")
    _say("Disks", ", ".join(real_mounts()))
    _say("GPU", ", ".join(found.gpus))
    _say("Web logs", ", ".join(map(str, found.logs.values())))
    _look_for_broker(args, found)
    _look_for_models(args, found)
    phone = ""
    if not args.notify and not args.yes:
        args.notify, phone = _ask_where_to_tell(args)
    try:
        files.create(path, compose(found, args.notify, phone), 0o600)  # a notification URL is a secret
    except OSError as error:
        raise Failed(f"cannot write {path}: {error.strerror}") from None
    print(f"\n{paint(f'Wrote {path}', 'green')}. Read it, then run:")
    named = "" if path == locate.find_config(None) else f" --config {shlex.quote(str(path))}"
    doctor = "doctor --notify" if args.notify else "doctor"
    steps = {
        doctor: "try every part",
        "run": "start watching",
        "service --start": "keep it running, with systemd",
    }
    print(*table([[f"guardian {step}{named}", f"# {why}"] for step, why in steps.items()]), sep="\n")


def _check_addresses(args: argparse.Namespace) -> None:
    try:
        for url in args.model_url:
            check_url("--model-url", url)
    except ValueError as error:
        raise locate.ConfigError(str(error)) from None
    try:
        MqttSettings(url=args.broker)
    except ValueError as error:
        raise locate.ConfigError(f"--broker: {error}") from None
    for problem in filter(None, map(_notify_problem, args.notify)):
        raise locate.ConfigError(f"--notify: {problem}")


def _notify_problem(url: str) -> str:
    from guardian.io.child.notify import room

    try:
        room(url)
    except ValueError as error:
        return f"{error}. Apprise URLs look like ntfys://ntfy.example.org/lab or tgram://TOKEN/CHAT."
    return ""


def _say(what: str, text: str) -> None:
    print(f"{paint(what.ljust(9), 'bold')} {paint(one_line(text, 300) or 'none found')}", flush=True)


def _ask(question: str) -> str | None:
    """None if there is nobody to ask."""
    try:
        return input(paint(question, "cyan") + " ").strip() if sys.stdin.isatty() else None
    except EOFError:
        print()
        return None


def _ask_for_phone(args: argparse.Namespace, choice: str = "") -> str:
    from guardian.setup.phone import as_toml, walk_through

    def ask_secret(question: str) -> str:
        return getpass(paint(question, "cyan") + " ").strip()

    return as_toml(walk_through(socket.gethostname(), _ask, ask_secret, args.telegram_url, choice))


def _may(args: argparse.Namespace, what: str, question: str) -> bool:
    answer = "yes" if args.yes else _ask(f"{question} [y/N]")
    if (answer or "").lower() in ("y", "yes"):
        return True
    _say(what, "not looked for" + "; with no terminal to ask on, that takes --yes" * (answer is None))
    return False


def _look_for_broker(args: argparse.Namespace, found: Found) -> None:
    if not _may(args, "Broker", f"Connect to {args.broker} and listen to its topics for {args.listen}s?"):
        return
    _say("Broker", f"trying {args.broker} for {args.listen}s")
    try:
        heard = discover.listen(MqttSettings(url=args.broker), args.listen)
    except ConnectionError as error:
        _say("", f"left out ({error})")
        return
    found.broker, found.topics, found.devices = args.broker, sorted(heard), discover.devices(heard)
    more = f" (the first {MOST_DEVICES} of {len(found.devices)})" * (len(found.devices) > MOST_DEVICES)
    sensors = ", ".join(list(found.devices)[:MOST_DEVICES]) or "none"
    _say("", f"heard {plural(len(heard), 'topic')}; sensors: {sensors}{more}")


def _look_for_models(args: argparse.Namespace, found: Found) -> None:
    if not _may(args, "Models", f"Ask {' and '.join(args.model_url)} for a list of models?"):
        return
    for url in args.model_url:
        try:
            models = discover.ask_for_models(url)
        except ConnectionError as error:
            _say("Models", f"none at {error}")
        else:
            _say("Models", f"{', '.join(model['name'] for model in models) or 'none'} at {url}")
            found.models += models


def _ask_where_to_tell(args: argparse.Namespace) -> tuple[list[str], str]:
    """Apprise URLs, and the table of a phone with buttons."""
    choices = "Type ntfy or telegram for buttons on your phone, or an Apprise URL, or Enter for later:"
    while answer := _ask(f"Where should Guardian tell you?\n{choices}"):
        if answer.lower() in ("ntfy", "telegram"):
            return [], _ask_for_phone(args, answer)
        if not (problem := _notify_problem(answer)):
            return [answer], ""
        print(f"That is not one: {problem}")
    return [], ""
