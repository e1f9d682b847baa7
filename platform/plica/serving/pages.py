"""An app's pages. Each is one document, and its policy lets it load nothing else."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from starlette.responses import HTMLResponse

from plica.templates import templates

_TEMPLATES = templates("plica.serving")
_STYLE, _SCRIPT = (
    (files("plica.serving") / "templates" / name).read_text("utf-8")
    for name in ("page.css", "page.js")
)


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_POLICY = (
    f"default-src 'none'; script-src {_allowed(_SCRIPT)}; style-src {_allowed(_STYLE)}; "
    "img-src data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'; base-uri 'none'"
)


def page(template: str, **values: Any) -> HTMLResponse:
    html = _TEMPLATES.get_template(template).render(style=_STYLE, script=_SCRIPT, **values)
    return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY})
