"""The command that shows what a model used."""

import json
import sys
from typing import Annotated

import typer

from plica.cli.bundles import (
    BundleArgument,
    EncodingOption,
    FilesArgument,
    InputOption,
    named_inputs,
    require_one_source,
)

app = typer.Typer()


@app.command()
def explain(
    bundle: BundleArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="A folder for the pictures.")],
    files: FilesArgument = None,
    inputs: InputOption = None,
    data: Annotated[
        str | None, typer.Option(metavar="MANIFEST", help="Average the maps of a table of cases.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="Default: the model's first.")] = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Draw where the model looked, and weigh a report's words. Prints JSON."""
    require_one_source(files, inputs, data)

    from plica.runs.bundle import Bundle

    record = Bundle(bundle).read()

    from plica.inference.predictor import load
    from plica.storage import locate
    from plica.workflows.explain import PAGE, explain_cases, explain_table
    from plica.workflows.requests import manifest_requests

    predictor, failed = load(bundle), False
    if data:
        result = explain_table(predictor, manifest_requests(record, data, encoding), out, task)
        failed = bool(result["errors"])
        print(json.dumps(result, ensure_ascii=False))
    else:
        titled = [(file, predictor.file_request(file)) for file in files or ()]
        for case in explain_cases(predictor, titled or [("Case", named_inputs(inputs))], out, task):
            failed |= "error" in case
            print(json.dumps(case, ensure_ascii=False))
    print(f"Open {locate(out) / PAGE}", file=sys.stderr)
    if failed:
        raise typer.Exit(2)
