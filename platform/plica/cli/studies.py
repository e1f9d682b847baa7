"""Commands on studies and runs."""

import json
from typing import Annotated, Literal

import typer

from plica.cli.bundles import EncodingOption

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
def demo(
    name: Annotated[
        str, typer.Argument(help="sulcus, paralysis, carcinoma or dysphagia.")
    ] = "sulcus",
    out: Annotated[str | None, typer.Option(metavar="RUN", help="Default: runs/demo-NAME.")] = None,
) -> None:
    """Generate a small cohort, sweep it, and ask the served winner for a prediction."""
    from plica.workflows.demo import run_demo

    run_demo(name, out or f"runs/demo-{name}")


@app.command()
def check(
    study: StudyArgument,
    data: DataOption = None,
    overrides: SetOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Read every recording, audit the data and print the plan, without training."""
    from plica.workflows.study import open_study

    loaded = open_study(study, data, overrides or ())

    from plica.workflows.check import check_study, describe_check

    checked = check_study(loaded)
    print(json.dumps(checked, ensure_ascii=False) if as_json else describe_check(checked))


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


@app.command()
def status(run: RunArgument) -> None:
    """Show how far a sweep has come."""
    from plica.runs.folder import RunFolder
    from plica.workflows.status import describe_status

    print(describe_status(RunFolder(run)))


@app.command()
def frames(
    videos: Annotated[
        list[str], typer.Argument(metavar="MANIFEST | VIDEO...", help="Stroboscopy videos.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="For the frames and their manifest.")],
    column: Annotated[str, typer.Option(help="The manifest's column of videos.")] = "path",
    fps: Annotated[float, typer.Option(min=0.01, help="Frames to consider a second.")] = 2.0,
    crop: Annotated[bool, typer.Option(help="Crop to the endoscope's picture.")] = False,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Turn videos into a manifest of frames, without the dark, blurred and glaring ones."""
    from plica.workflows.frames import extract_frames

    cropping: Literal["picture", "none"] = "picture" if crop else "none"
    print(extract_frames(videos, out, column=column, fps=fps, crop=cropping, encoding=encoding))
