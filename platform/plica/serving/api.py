"""An app's HTTP routes."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from ray.serve import metrics
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from plica.errors import InputError
from plica.serving.access import require_local, require_token
from plica.serving.descriptions import model_card, openapi
from plica.serving.engine import Answer, Engine
from plica.serving.options import Options
from plica.serving.pages import page
from plica.serving.uploads import read_body

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

logger = logging.getLogger("ray.serve")


def make_api(engine: Engine, options: Options, token_digest: str | None) -> FastAPI:
    predictor, needs_token = engine.predictor, token_digest is not None
    card, document = model_card(predictor), openapi(predictor, options, needs_token)
    labels = metrics.Counter("plica_answers", "Answers by label.", ("version", "task", "label"))
    labels.set_default_tags({"version": predictor.record.version})
    api = FastAPI(openapi_url=None, exception_handlers={HTTPException: _refusal})

    def admit(request: Request, *, public: bool = False) -> None:
        if token_digest is None:
            require_local(request)
        elif not public:
            require_token(request, token_digest)

    async def answer(request: Request, work: Callable[[str, bytes], Awaitable[Answer]]) -> Response:
        admit(request)
        try:
            async with asyncio.timeout(options.timeout_s):
                body = await read_body(request, options.max_upload_mb)
                answered = await work(request.headers.get("content-type", ""), body)
            for task, outcome in answered["tasks"].items():
                labels.inc(tags={"task": task, "label": outcome["label"]})
            return _json(answered)
        except HTTPException:
            raise
        except InputError as error:
            return _json({"error": str(error)}, 422)
        except ClientDisconnect:
            return _json({"error": "the request is cut short"}, 400)
        except TimeoutError:
            return _json({"error": f"no answer within {options.timeout_s:g} s"}, 503)
        except Exception as error:
            # Where and of what type, but not its message, which may quote a report.
            logger.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error))
            return _json({"error": f"the model failed on this case: {type(error).__name__}"}, 500)

    @api.post("/predict")
    async def predict(request: Request) -> Response:
        return await answer(request, engine.predict)

    @api.post("/explain")
    async def explain(request: Request, task: str | None = None) -> Response:
        return await answer(request, partial(engine.explain, task))

    @api.get("/health")
    async def health(request: Request) -> Response:
        admit(request, public=True)
        return _json({"status": "ready", "model": predictor.identity})

    @api.get("/card")
    async def read_card(request: Request) -> Response:
        admit(request)
        return _json(card)

    @api.get("/openapi.json")
    async def describe(request: Request) -> Response:
        admit(request, public=True)
        return _json(document | {"servers": [{"url": _root(request)}]})

    @api.get("/docs")
    async def docs(request: Request) -> Response:
        admit(request, public=True)
        return page("docs.html", card=card, root=_root(request), document=document)

    @api.get("/")
    async def try_it(request: Request) -> Response:
        admit(request, public=True)  # a browser cannot send a token when it opens a page
        return page("try.html", card=card, root=_root(request), needs_token=needs_token)

    return api


def _root(request: Request) -> str:
    return request.scope["root_path"]


def _json(content: Any, status: int = 200) -> Response:
    return JSONResponse(content, status, _HEADERS)


async def _refusal(request: Request, error: HTTPException) -> Response:
    response = _json({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response
