"""A request's form as a case's values. Everything stays in memory, and no value names a path."""

import io
import logging
import math
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import FormParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from plica.errors import InputError, suggest
from plica.inference.cases import MAX_ROWS, Value
from plica.kinds.kind import Kind

_MULTIPART, _URLENCODED = b"multipart/form-data", b"application/x-www-form-urlencoded"
_Part = tuple[str, str | None, bytes]
"""A field's name, its file's name if it is a file, and its content."""

logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # its warnings quote the body


async def read_body(request: Request, max_mb: float) -> bytes:
    def check(size: int) -> None:
        if size > max_mb * 2**20:
            raise HTTPException(413, f"the request is over the limit of {max_mb:g} MB")

    check(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()
    async for chunk in request.stream():
        check(body.tell() + len(chunk))
        body.write(chunk)
    return body.getvalue()


def read_form(content_type: str, body: bytes, kinds: Mapping[str, Kind]) -> dict[str, list[Value]]:
    values: dict[str, list[Value]] = {}
    for name, file_name, content in _parts(content_type, body, MAX_ROWS * len(kinds)):
        if name not in kinds:
            raise InputError(f"this model has no input {name[:80]!r}. {suggest(name[:80], kinds)}")
        values.setdefault(name, []).append(_value(kinds[name], name, file_name, content))
    return values


def _value(kind: Kind, name: str, file_name: str | None, content: bytes) -> Value:
    if not content and not file_name:
        return None
    if not kind.is_file:
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"the input {name!r} takes text in UTF-8") from None
    if file_name is None:
        raise InputError(f"the input {name!r} takes an uploaded file, not text, a path or a URL")
    file = io.BytesIO(content)
    file.name = f"{name} ({file_name})" if file_name else name
    return file


def _parts(content_type: str, body: bytes, most: int) -> list[_Part]:
    media_type, parameters = parse_options_header(content_type)
    try:
        if media_type.lower() == _MULTIPART:
            return _multipart(body, parameters.get(b"boundary"), most)
        if media_type.lower() == _URLENCODED:
            pairs = parse_qsl(body.decode(), True, errors="strict", max_num_fields=most)
            return [(name, None, text.encode()) for name, text in pairs]
    except (FormParserError, ValueError):
        raise HTTPException(400, f"the form is malformed, or has over {most} fields") from None
    raise HTTPException(415, "send multipart/form-data, with a field for each input")


def _multipart(body: bytes, boundary: bytes | None, most: int) -> list[_Part]:
    parts: list[_Part] = []
    ended = []

    def add(part: Any, file_name: str | None, content: bytes) -> None:
        if len(parts) == most:
            raise FormParserError
        parts.append((_text(part.field_name), file_name, content))

    parser = FormParser(
        _MULTIPART.decode(),
        on_field=lambda field: add(field, None, field.value or b""),
        on_file=lambda file: add(file, _text(file.file_name), _content(file.file_object)),
        on_end=lambda: ended.append(True),
        boundary=boundary,
        config={"MAX_MEMORY_FILE_SIZE": math.inf},
    )
    parser.write(body)
    if not ended:
        raise HTTPException(400, "the form is cut short")
    return parts


def _content(file: Any) -> bytes:
    return file.getvalue()


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
