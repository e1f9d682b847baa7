"""What an app says about itself: its model card and its OpenAPI document."""

from typing import Any

from plica.inference.predictor import Predictor
from plica.serving.options import Options

NOTICE = "This is a research tool, not a medical device. Do not use it to diagnose or treat."
GENERATED = "This model was trained on generated data. Its answers say nothing about patients."

Json = dict[str, Any]


def model_card(predictor: Predictor) -> Json:
    record = predictor.record
    return predictor.bundle.read_card() | {
        "model": predictor.identity,
        "notices": notices(predictor),
        "backend": predictor.backend,
        "classes": record.classes,
        "thresholds": record.decoder.thresholds,
        "inputs": {
            name: {"kind": spec.kind, "required": not spec.modality_dropout}
            for name, spec in record.settings.inputs.items()
        },
    }


def notices(predictor: Predictor) -> list[str]:
    return [NOTICE, GENERATED] if predictor.record.synthetic else [NOTICE]


def openapi(predictor: Predictor, options: Options, needs_token: bool) -> Json:
    """Written out, because the form's fields and the answer's classes come from the bundle."""
    answer = _answer(predictor)
    refusals = {
        "400": "The form is malformed.",
        "401" if needs_token else "403": "The token is wrong." if needs_token else "Not local.",
        "413": f"The request is over {options.max_upload_mb:g} MB.",
        "415": "The body is not a form.",
        "422": "An input is missing, unknown or unreadable.",
        "503": f"There was no answer within {options.timeout_s:g} s.",
    }
    errors = {code: _response(why, _object(error=_STRING)) for code, why in refusals.items()}
    errors["429"] = {"description": "The queue is full. Try again after Retry-After."}
    guarded: Json = {"security": [{"bearer": []}]} if needs_token else {}

    def post(summary: str, schema: Json) -> Json:
        body = {"required": True, "content": {"multipart/form-data": {"schema": _form(predictor)}}}
        responses = {"200": _response("The answer.", schema), **errors}
        return {"post": {"summary": summary, "requestBody": body, "responses": responses} | guarded}

    def get(summary: str, outcome: str) -> Json:
        return {"summary": summary, "responses": {"200": _response(outcome, {"type": "object"})}}

    why = {"type": "object", "description": "Heat maps as data URLs, and each word's weight."}
    explained = answer | {"properties": answer["properties"] | {"explanation": why}}
    explain = post("Answer one case, and show what one task's label rests on.", explained)
    task = {"name": "task", "in": "query", "schema": {"enum": list(predictor.record.classes)}}
    explain["post"]["parameters"] = [task]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": predictor.record.name,
            "version": predictor.record.version,
            "description": " ".join(notices(predictor)),
        },
        "paths": {
            "/predict": post("Answer one case. Repeat a field for each of its rows.", answer),
            "/explain": explain,
            "/card": {"get": get("What the model is, and how it scored.", "The card.") | guarded},
            "/health": {"get": get("Whether the model is ready.", "It is ready.")},
        },
        "components": {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }


_STRING: Json = {"type": "string"}


def _form(predictor: Predictor) -> Json:
    kinds, file = predictor.reader.kinds, _STRING | {"format": "binary"}
    fields = {
        name: (file if kind.is_file else _STRING) | {"description": kind.spec.kind}
        for name, kind in kinds.items()
    }
    required = [name for name, kind in kinds.items() if not kind.spec.modality_dropout]
    return _object(**fields) | {"required": required}


def _answer(predictor: Predictor) -> Json:
    number = {"type": "number"}
    tasks = _object(
        **{
            task: _object(
                label={"enum": classes}, probabilities=_object(**dict.fromkeys(classes, number))
            )
            for task, classes in predictor.record.classes.items()
        }
    )
    frame = _object(time=number, flaw={"type": ["string", "null"]}, tasks=tasks)
    model = _object(name=_STRING, version=_STRING, synthetic={"type": "boolean"})
    only_video = {"description": "Only from a frame model that was given a video."}
    return _object(
        tasks=tasks,
        model=model,
        frames={"type": "object", "additionalProperties": {"type": "integer"}} | only_video,
        timeline={"type": "array", "items": frame} | only_video,
    ) | {"required": ["tasks", "model"]}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
