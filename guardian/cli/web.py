"""`guardian web`."""

import argparse
from collections.abc import Iterator
from urllib.parse import quote

from guardian.cli.common import emit, json_option, paint
from guardian.config import locate
from guardian.config.loading import load
from guardian.outputs import checkins, page
from guardian.outputs.views import View
from state import inbox

web_options = json_option


def web(args: argparse.Namespace) -> None:
    config = load(locate.find_config(args.config))
    url, token = page.link(config), page.token(config)
    # A browser sends no fragment, so the token reaches no proxy's log.
    view = {"url": url, "token": token, "sign_in": f"{url}#token={quote(token, safe='')}"}
    emit(
        args,
        view | {"checkins": checkins.urls(config), "running": inbox.is_running(config.state_dir)},
        _render,
    )


def _render(view: View) -> Iterator[str]:
    yield f"Address  {paint(view['url'], 'cyan')}"
    yield f"Token    {paint(view['token'])}"
    yield f"Sign in  {paint(view['sign_in'], 'cyan')}"
    yield paint("Whoever has the token can approve changes.", "dim")
    for name, url in view["checkins"].items():
        yield f"The job {name} calls  {paint(url, 'cyan')}"
    if not view["running"]:
        yield paint("Guardian is not running; the page is served by `guardian run`.", "yellow")
