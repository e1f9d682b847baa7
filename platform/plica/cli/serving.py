"""Commands that put bundles behind HTTP, or into other programs."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from plica.cli.bundles import BundleArgument
from plica.errors import InputError

if TYPE_CHECKING:
    from plica.serving.options import Options

app = typer.Typer()

BundlesArgument = Annotated[list[str], typer.Argument(metavar="BUNDLE...", help="One app each.")]
NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="A deployed app.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="An app's option, such as max_replicas=8."),
]


@app.command()
def serve(
    bundles: BundlesArgument,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    settings: SetOption = None,
) -> None:
    """Serve on this machine's loopback until Ctrl-C."""
    options = _options(settings)

    from plica.serving.foreground import serve_until_stopped

    def announce(urls: list[str]) -> None:
        print(*urls, sep="\n", flush=True)
        print("Open a URL in a browser, or post to its /predict. Ctrl-C stops.", file=sys.stderr)

    serve_until_stopped(bundles, port, options, announce)


@app.command()
def deploy(
    bundles: BundlesArgument,
    name: Annotated[str | None, typer.Option(help="In place of the study's name.")] = None,
    host: Annotated[str | None, typer.Option(help="Beyond 127.0.0.1, needs a token.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8000.")] = None,
    settings: SetOption = None,
) -> None:
    """Serve on the running cluster, and return once the apps answer."""
    options = _options(settings)

    from plica.cluster.connect import connected
    from plica.serving.deploy import by_name, deploy

    by_name(bundles, name)
    with connected(private=False):
        print(*deploy(bundles, name=name, host=host, port=port, options=options), sep="\n")


@app.command()
def rollback(name: NameArgument) -> None:
    """Serve an app's previous model again."""
    from plica.cluster.connect import connected
    from plica.serving.deploy import rollback

    with connected(private=False):
        print(f"{name} serves version {rollback(name)}")


@app.command()
def undeploy(name: NameArgument) -> None:
    """Stop an app and delete its deployed copies."""
    from plica.cluster.connect import connected
    from plica.serving.deploy import take_down

    with connected(private=False):
        take_down([name])


@app.command()
def export(
    bundle: BundleArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="A folder for the files.")],
) -> None:
    """Write the model as ONNX, and a voice model also as one small file for phones."""
    from plica.inference.exported_files import write_export

    print(*write_export(bundle, out), sep="\n")


def _options(settings: list[str] | None) -> "Options":
    from plica.serving.options import Options
    from plica.study.section import validate

    if malformed := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"--set {malformed[0]}: write KEY=VALUE")
    return validate(Options, dict(setting.split("=", 1) for setting in settings or ()))
