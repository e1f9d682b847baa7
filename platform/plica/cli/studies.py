"""Commands on studies and runs."""

from typing import Annotated

import typer

app = typer.Typer()

StudyArgument = Annotated[str, typer.Argument(metavar="STUDY", help="A study file.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A sweep's --out.")]
DataOption = Annotated[
    str | None, typer.Option(metavar="MANIFEST", help="A manifest in place of the study's.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key with a YAML value."),
]


@app.command()
def sweep(
    study: StudyArgument,
    out: Annotated[str, typer.Option(metavar="RUN", help="A folder or bucket for the results.")],
    data: DataOption = None,
    overrides: SetOption = None,
    final: Annotated[bool, typer.Option("--final", help="Score the locked test set.")] = False,
    deploy: Annotated[bool, typer.Option("--deploy", help="Serve the winners afterwards.")] = False,
    ray: Annotated[bool, typer.Option(help="Without Ray, trials run in this process.")] = True,
) -> None:
    """Search a study. Run it again to resume."""
    from plica.workflows.study import open_study

    open_study(study, data, overrides or ())  # a mistake is reported before the slow imports

    from plica.runs.folder import RunFolder
    from plica.workflows.closing import print_closing_table
    from plica.workflows.sweep import sweep

    summary = sweep(
        study, out=out, data=data, overrides=overrides or (), final=final, deploy=deploy, ray=ray
    )
    print_closing_table(summary, RunFolder(out))


@app.command()
def report(
    run: RunArgument,
    readers: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Human readers' answers to compare with.")
    ] = None,
) -> None:
    """Write a run's summary and report again."""
    from plica.runs.folder import RunFolder
    from plica.workflows.closing import print_closing_table
    from plica.workflows.results import write_results

    print_closing_table(write_results(RunFolder(run), readers), RunFolder(run))
