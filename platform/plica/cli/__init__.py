"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import sys

import typer

from plica.cli import bundles, explain, serving, starter, studies
from plica.errors import PlicaError

app = typer.Typer(
    help="Search, validate and serve models of the larynx and voice.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which hold patients' data
)
for commands in (starter, studies, bundles, explain, serving):
    app.add_typer(commands.app)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="plica")
    except PlicaError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
