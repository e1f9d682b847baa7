"""Who may use an app: the holder of its token or, without one, a program on this machine."""

import hashlib
import hmac
import os
from ipaddress import ip_address
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from plica.errors import InputError

TOKEN_VARIABLE = "PLICA_TOKEN"
HOW_TO_SET_TOKEN = (
    f"Set {TOKEN_VARIABLE} or token_file to a secret, such as one from `openssl rand -hex 32`."
)
_SHORTEST_TOKEN = 16


def token_digest(token_file: str | None) -> str | None:
    """Only this digest travels to the cluster, so no status page or log can show the token."""
    if token_file is None:
        token = os.environb.get(TOKEN_VARIABLE.encode(), b"").strip()
        if not token:
            return None
    else:
        try:
            token = Path(token_file).expanduser().read_bytes().strip()
        except OSError as error:
            raise InputError(f"token_file: {error.strerror}. {HOW_TO_SET_TOKEN}") from None
    if len(token) < _SHORTEST_TOKEN:
        raise InputError(f"the token is under {_SHORTEST_TOKEN} characters. {HOW_TO_SET_TOKEN}")
    return hashlib.sha256(token).hexdigest()


def require_token(request: Request, digest: str) -> None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = hashlib.sha256(token.strip().encode("latin-1")).hexdigest()
    if scheme.lower() != "bearer" or not hmac.compare_digest(given, digest):
        message = "the token is missing or wrong. Send `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def require_local(request: Request) -> None:
    """A foreign page can reach loopback through the browser, but gives itself away.

    After DNS rebinding the Host is its own name; in a cross-site post, the Origin is.
    """
    host = request.headers.get("host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if (
        not is_loopback(name)
        or not is_loopback(request.client.host if request.client else "")
        or request.headers.get("origin", f"http://{host}") != f"http://{host}"
    ):
        raise HTTPException(403, "without a token, this app answers only to localhost")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
