"""Who may ask: the host name, the token, the session cookie and the check on forms."""

import hmac
import ipaddress
import math
import re
import secrets
import socket
from datetime import timedelta
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue

from guardian.config.tables import Web
from state.clock import Clock

SESSION = timedelta(days=30)
OPEN = {"healthz", "sign_in", "static", "checkin"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        """Behind a proxy, only the browser knows that it speaks HTTPS."""
        return bool(session.get("secure"))


class AccessCheck:
    def __init__(self, app: Flask, web: Web, token: str, clock: Clock) -> None:
        self._token, self._clock, self._public_url = token, clock, web.public_url
        machine = socket.gethostname().lower()
        public = (urlsplit(web.public_url).hostname or "localhost").encode("idna").decode()
        self._names = {"localhost", web.address[0], machine, f"{machine}.local", public}
        app.secret_key = hmac.digest(token.encode(), b"session", "sha256")  # a new token ends every session
        app.session_interface = _Sessions()
        app.config.update(
            SESSION_COOKIE_NAME=f"guardian-{web.address[1]}",
            SESSION_COOKIE_SAMESITE="Lax",  # Strict would sign out whoever follows a notification's link
            SESSION_REFRESH_EACH_REQUEST=False,
            PERMANENT_SESSION_LIFETIME=SESSION,
        )
        app.before_request(self._check)
        app.after_request(_add_headers)
        app.route("/sign-in", methods=["GET", "POST"])(self.sign_in)
        app.post("/sign-out")(sign_out)

    def _check(self) -> ResponseReturnValue | None:
        if not self._is_own_host():
            abort(421, "Guardian does not answer to this host name. Name it in web.public_url.")
        bearer = request.authorization
        if request.endpoint in OPEN or (bearer and _same(bearer.token or "", self._token)):
            return None
        is_signed_in = self._is_signed_in()
        if request.method in ("GET", "HEAD"):
            return None if is_signed_in else _ask_for_token(here())
        if is_signed_in and _same(request.form.get("csrf", ""), session["csrf"]):
            return None
        if self._takes_token():  # the order comes again, with the token that was asked for below
            return None
        if self._is_from_own_page() and request.endpoint != "sign_out":
            held = {name: value for name, value in request.form.items() if name not in ("csrf", "token")}
            return _ask_for_token(held.pop("next", ""), held)
        if is_signed_in:
            abort(403, "This form is out of date or comes from another site. Load the page again.")
        return _ask_for_token(request.form.get("next", ""))

    def _is_signed_in(self) -> bool:
        return "csrf" in session and self._clock.wall() < session.get("until", math.inf)

    def _is_from_own_page(self) -> bool:
        """Only then is a form kept through a sign-in, or another site could have it ride along."""
        origin = urlsplit(request.origin or "").netloc.lower()
        return bool(origin) and origin in (request.host.lower(), urlsplit(self._public_url).netloc.lower())

    def _is_own_host(self) -> bool:
        """DNS rebinding needs a name that someone else controls, so any bare address will do."""
        name = re.sub(r":\d+$", "", request.host).lower().removesuffix(".")
        try:
            ipaddress.ip_address(name.strip("[]"))
        except ValueError:
            return name in self._names
        return True

    def sign_in(self) -> ResponseReturnValue:
        is_in = self._takes_token() if request.method == "POST" else self._is_signed_in()
        return go_back() if is_in else _ask_for_token(request.form.get("next", ""))

    def _takes_token(self) -> bool:
        """Starts a session, if the form holds the token."""
        if not _same(request.form.get("token", "").strip(), self._token):
            return False
        session.clear()
        session.permanent = True
        session.update(
            csrf=secrets.token_urlsafe(),
            secure=(request.origin or "").startswith("https://"),
            until=self._clock.wall() + SESSION.total_seconds(),
        )
        return True


def sign_out() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("now"), 303)


def here() -> str:
    return request.script_root + request.full_path.removesuffix("?")


def go_back() -> ResponseReturnValue:
    """To the page that the form names, if it is one of ours."""
    page = request.form.get("next", "")
    return redirect(page if re.fullmatch(r"/(?![/\\])[!-~]*", page) else url_for("now"), 303)


def _ask_for_token(page: str, held: dict[str, str] | None = None) -> ResponseReturnValue:
    """`held` has the fields of a form that goes on once the token is given."""
    problem = "That is not the token." if "token" in request.form else ""
    html = render_template("sign_in.html", page=page, problem=problem, held=held)
    return html, 401, {"WWW-Authenticate": "Bearer"}


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
