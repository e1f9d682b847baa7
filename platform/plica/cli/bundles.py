"""Commands that run a bundle's model here."""

import json
from typing import Annotated

import typer

from plica.errors import InputError

app = typer.Typer()

BundleArgument = Annotated[str, typer.Argument(metavar="BUNDLE", help="Such as RUN/winner.")]
FilesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE]...", help="One case for each file.")
]
InputOption = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=VALUE", help="A file or a report; together, one case."),
]
EncodingOption = Annotated[str, typer.Option(help="The encoding of a CSV manifest.")]


@app.command()
def predict(
    bundle: BundleArgument,
    files: FilesArgument = None,
    inputs: InputOption = None,
    data: Annotated[str | None, typer.Option(metavar="MANIFEST", help="A table of cases.")] = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Print a line of JSON for each case, in order."""
    require_one_source(files, inputs, data)

    from plica.runs.bundle import Bundle

    record = Bundle(bundle).read()

    from plica.inference.predictor import load
    from plica.inference.table import answer_all
    from plica.workflows.requests import manifest_requests

    predictor = load(bundle)
    if data:
        requests = manifest_requests(record, data, encoding)
    else:
        requests = [*map(predictor.file_request, files)] if files else [named_inputs(inputs)]
    failed = False
    for answer in answer_all(predictor, requests):
        failed |= "error" in answer
        print(json.dumps(answer, ensure_ascii=False))
    if failed:
        raise typer.Exit(2)


@app.command()
def batch(
    bundle: BundleArgument,
    data: Annotated[str, typer.Option(metavar="MANIFEST", help="A table of cases.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="For a line of JSON for each case.")],
    encoding: EncodingOption = "utf-8",
) -> None:
    """Predict a large manifest on the cluster, with Ray Data."""
    from plica.workflows.batch import predict_on_cluster

    cases, failed = predict_on_cluster(bundle, data, out, encoding)
    print(f"{cases:,} cases, of which {failed:,} failed: {out}")
    if failed:
        raise typer.Exit(2)


@app.command()
def evaluate(
    bundle: BundleArgument,
    data: Annotated[str, typer.Option(metavar="MANIFEST", help="A labelled table.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A `data` key, such as data.subject=id."),
    ] = None,
) -> None:
    """Score a bundle on other data, such as another hospital's. Prints JSON."""
    from plica.workflows.evaluate import evaluate

    print(json.dumps(evaluate(bundle, data, overrides or ()), indent=1, ensure_ascii=False))


def require_one_source(*sources: object) -> None:
    if sum(map(bool, sources)) != 1:
        raise InputError("give files, or --input NAME=VALUE, or --data MANIFEST")


def named_inputs(pairs: list[str] | None) -> dict[str, list[str]]:
    request: dict[str, list[str]] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--input {pair}: write NAME=VALUE")
        request.setdefault(name, []).append(value)
    return request
