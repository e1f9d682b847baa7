"""The command that writes a first study."""

from typing import Annotated

import typer

from plica.cli.bundles import EncodingOption

app = typer.Typer()


@app.command()
def init(
    manifest: Annotated[str, typer.Argument(metavar="MANIFEST", help="A CSV, XLSX or Parquet.")],
    subject: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Who each row belongs to.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="What to predict.")] = None,
    encoding: EncodingOption = "utf-8",
    sheet: Annotated[str | None, typer.Option(help="Of a workbook that has several.")] = None,
) -> None:
    """Print a starter study for a table: plica init manifest.csv > study.yaml"""
    from plica.workflows.starter import starter_study

    study = starter_study(manifest, subject=subject, label=label, encoding=encoding, sheet=sheet)
    typer.echo(study.encode(), nl=False)  # a study is UTF-8, whatever the terminal's encoding
