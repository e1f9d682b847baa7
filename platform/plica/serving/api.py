"""An app's HTTP routes."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from plica.errors import InputError
from plica.serving.access import require_local, require_token
from plica.serving.engine import Answer, Engine
from plica.serving.options import Options
from plica.serving.uploads import read_body

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

logger = logging.getLogger("ray.serve")


def make_api(engine: Engine, options: Options, token_digest: str | None) -> FastAPI:
    predictor = engine.predictor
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
                return _json(await work(request.headers.get("content-type", ""), body))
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

    @api.get("/health")
    async def health(request: Request) -> Response:
        admit(request, public=True)
        return _json({"status": "ready", "model": predictor.identity})

    return api


def _json(content: Any, status: int = 200) -> Response:
    return JSONResponse(content, status, _HEADERS)


async def _refusal(request: Request, error: HTTPException) -> Response:
    response = _json({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response
