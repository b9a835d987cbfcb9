"""What the forms of `guardian eval` share."""

import argparse
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatch
from pathlib import Path

import msgspec

from guardian.cli.common import Failed, load_config
from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.config.tables import Model, Table
from guardian.io.child.pool import Children
from guardian.think.llm.endpoint import look_up


def is_chosen(args: argparse.Namespace, name: str, of_set: str) -> bool:
    return args.set in (None, "all", of_set) and any(fnmatch(name, glob) for glob in args.only or ["*"])


def contestants_of(args: argparse.Namespace, known: tuple[str, ...]) -> list[str]:
    contestants = list(dict.fromkeys(args.contestant or ["guardian"]))
    for name in set(contestants) - set(known):
        raise ConfigError(f"the contestant {name} needs --real")
    return contestants


@contextmanager
def sole_writer(out: Path | None) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if out:
                lock = stack.enter_context(out.with_name(f".{out.name}.lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if out.exists():
                    out.open().close()
        except BlockingIOError:
            raise Failed(f"another evaluation is writing {out}") from None
        except OSError as error:
            raise ConfigError(f"--out: {error}") from None
        yield


def interval(ends: tuple[float, float]) -> str:
    return "{:.0%} to {:.0%}".format(*ends)


def models_for(contestants: list[str], args: argparse.Namespace) -> list[Table]:
    if not {"guardian", "plain"} & set(contestants):
        return []
    models = load_config(args).file.model or load(None).file.model
    if not models:
        raise ConfigError("there is no model to score; add a [[model]] table, or set GUARDIAN_MODEL")
    return [model_table(model, f"GUARDIAN_EVAL_KEY_{number}", args) for number, model in enumerate(models)]


def model_table(model: Model, key_variable: str, args: argparse.Namespace) -> Table:
    with closing(Children()) as children:
        price = model.price or look_up(children, model.name, model.base_url)
    if price is None:
        raise ConfigError(f"the price of {model.name} is not known; set its `price`, or GUARDIAN_PRICE")
    if not price.free and args.max_usd is None:
        raise ConfigError(f"{model.name} costs money; say how much the evaluation may spend with --max-usd")
    if model.api_key_env and not os.environ.get(model.api_key_env):
        raise ConfigError(f"{model.name}: the environment variable {model.api_key_env} is not set")
    changes: Table = {"price": price} | ({"second_look": False} if args.no_second_look else {})
    if model.api_key:  # it is written to no file
        os.environ[key_variable] = model.api_key
        changes |= {"api_key": "", "api_key_env": key_variable}
    given = msgspec.to_builtins(msgspec.structs.replace(model, **changes))
    given["price"] = {key: rate for key, rate in given["price"].items() if rate is not None}
    return {key: value for key, value in given.items() if value not in (None, "")}
