"""Serves the web page from threads of its own, which sleep until someone connects."""

import logging
import socket
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress import wasyncore
from waitress.server import create_server

from guardian.config.loading import wrong_config
from guardian.outputs import page
from guardian.web.sources import Sources
from state.store import Store

MOST_BYTES = 32 * 1024  # of a request's headers, and of its body
IDLE_SECONDS = 30  # after which a silent connection is closed


class Server:
    def __init__(self, sources: Sources) -> None:
        config, pulse, web = sources.config, sources.pulse, page.settings(sources.config)
        self._sources, self._token = sources, page.token(config)
        family = socket.AF_INET6 if ":" in web.address[0] else socket.AF_INET
        try:
            listener = socket.create_server(web.address, family=family)
        except OSError as error:
            why = ValueError(f"web.listen: cannot listen on {web.listen}: {error.strerror}")
            raise wrong_config(config.path, why) from None
        self._store = Store(config.state_dir, pulse.book.store.clock, pulse.book.store.mask)
        self._app: WSGIApplication | None = None
        self._app_lock = threading.Lock()
        self._is_closing = False
        self._sockets: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page's charts do queue
        self._server: Any = create_server(
            self._answer,
            map=self._sockets,
            sockets=[listener],
            ident="Guardian",
            url_prefix=unquote(urlsplit(web.public_url).path),
            max_request_header_size=MOST_BYTES,
            max_request_body_size=MOST_BYTES,
            channel_timeout=IDLE_SECONDS,
            log_socket_errors=False,
        )
        self._thread = threading.Thread(target=self._serve, name="web", daemon=True)
        self._thread.start()

    def _answer(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with self._app_lock:
            if self._app is None:  # Flask weighs several MiB, so it waits for the first visitor
                from guardian.web.app import create_app

                self._app = create_app(self._sources, self._store, self._token)
        environ["PATH_INFO"] = environ["PATH_INFO"] or "/"  # `public_url` itself, with no slash after it
        return self._app(environ, start_response)

    def _serve(self) -> None:
        while not self._is_closing:
            # Waitress's own `run` wakes every second, even with no connection to look after.
            timeout = IDLE_SECONDS if self._server.active_channels else 86400
            wasyncore.loop(timeout, use_poll=True, map=self._sockets, count=1)

    def close(self) -> None:
        """Lets requests under way finish for up to 5 seconds, and frees the port."""
        self._server.task_dispatcher.shutdown()
        self._is_closing = True
        self._server.pull_trigger()
        self._thread.join()
        wasyncore.close_all(self._sockets)
        self._store.close()
