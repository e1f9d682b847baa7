"""A sweep in plica, then the same trials and folds in each rival. Prints JSON."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from benchmarks.timing import CORES, PLICA, ROOT, Timed, medians, timed
from benchmarks.workloads import WORKLOADS, write_study
from sklearn.metrics import roc_auc_score

from plica.runs.folder import RunFolder


def main(
    workload: Annotated[str, typer.Argument(help=", ".join(WORKLOADS))],
    data: Annotated[Path, typer.Option(help="The folder that holds the public sets.")],
    adapt: str = "frozen,lora,full",
    rates: Annotated[int, typer.Option(help="Trials of each sort.")] = 1,
    against: Annotated[str, typer.Option(help="Of usual, one-fit and ludwig.")] = "usual,one-fit",
    sample: Annotated[bool, typer.Option(help="Rivals run one trial of each sort.")] = False,
    one_fold: Annotated[bool, typer.Option(help="With --sample: and only its first fold.")] = False,
    workers: int = 1,
    prune: bool = False,
    repeats: int = 3,
    ludwig: Annotated[Path | None, typer.Option(help="Ludwig's virtual environment.")] = None,
    keep: Annotated[Path | None, typer.Option(help="A new folder for the last outputs.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    settings = [
        f"resources.workers_per_fold={workers}",
        f"search.prune={prune}",
        *(overrides or ()),
    ]
    usual = [sys.executable, "-m", "benchmarks.usual.sweep"]
    rivals = {"usual": usual, "one-fit": usual}
    rivals["ludwig"] = [f"{ludwig}/bin/python", str(ROOT / "benchmarks/ludwig_folds.py")]
    measured: dict[str, list[dict[str, float]]] = {}
    for repeat in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            folder, run = Path(scratch), RunFolder(Path(scratch, "run"))
            study = write_study(folder, workload, data.resolve(), adapt.split(","), rates)
            command = [*PLICA, "sweep", study, "--out", run.path, *(f"--set={s}" for s in settings)]
            ours = timed(command, folder / "cache")
            table, plan, risks = _as_plica_ran(run, workload, sample)
            times = rates * (len(plan["folds"]) if one_fold else 1)
            if one_fold:
                plan["folds"] = plan["folds"][:1]
                risks = risks[risks["fold"] == plan["folds"][0]]
            folds = sum(len(run.finished_folds(trial)) for trial in run.trials())
            training = sum(trial.seconds for trial in run.trials())
            inside = {"folds": folds, "seconds_a_fold": training / folds}
            measured.setdefault("plica", []).append(_figures(ours, table, risks) | inside)
            table.to_parquet(folder / "table.parquet")
            for rival in filter(None, against.split(",")):
                (own := folder / rival).mkdir()
                plan |= {"table": str(folder / "table.parquet"), "folder": str(own)}
                plan |= {"workers": workers, "one_fit": rival == "one-fit"}
                (own / "plan.json").write_text(json.dumps(plan))
                theirs = timed([*rivals[rival], own / "plan.json"])
                risks = pd.concat(map(pd.read_parquet, own.glob("*.parquet")))
                # Scaled up by CPU time, as if the rival kept every core busy: that favours it.
                whole = theirs.cpu_seconds / CORES * times if sample else theirs.seconds
                ratio = {"whole_seconds": whole, "ratio": whole / ours.seconds}
                measured.setdefault(rival, []).append(_figures(theirs, table, risks) | ratio)
            if keep and repeat == repeats - 1:
                shutil.copytree(folder, keep)
    print(json.dumps({side: medians(rows) for side, rows in measured.items()}))


def _as_plica_ran(
    run: RunFolder, workload: str, sample: bool
) -> tuple[pd.DataFrame, dict[str, Any], pd.DataFrame]:
    """The rows with their folds, the rivals' plan, and the completed trials' predictions."""
    predictions, trials = pd.read_parquet(run.predictions_path.path), run.trials()
    manifest, kinds = Path(run.read().study.data.manifest), WORKLOADS[workload].kinds
    table = pd.read_csv(manifest).assign(fold=predictions.groupby("row")["fold"].first())
    table["path"] = [str(manifest.parent / path) for path in table["path"]]
    table["y"] = (table["label"] == WORKLOADS[workload].positive).astype(int)
    listed = pd.DataFrame(
        {"trial": trial.name, "adapt": trial.resolved["inputs"][kinds[0]]["adapt"]}
        | {key: trial.resolved["training"][key] for key in ("epochs", "lr")}
        for trial in trials
    )
    if sample:
        listed = listed.groupby("adapt").nth(len(listed) // listed["adapt"].nunique() // 2)
    plan = {
        "kinds": kinds,
        "folds": sorted(set(table["fold"])),
        "trials": listed.to_dict("records"),
    }
    completed = [trial.name for trial in trials if trial.status == "completed"]
    risks = predictions.assign(risk=predictions["probabilities"].str[1])
    return table, plan, risks[risks["trial"].isin(completed)]


def _figures(time: Timed, table: pd.DataFrame, risks: pd.DataFrame) -> dict[str, float]:
    """`auroc` is the best trial's, over rows and uncorrected, so that it is the same for all."""
    by_row = risks.pivot_table("risk", "row", "trial")
    auroc = max(roc_auc_score(table["y"][by_row.index], by_row[trial]) for trial in by_row)
    resources = {"cpu_seconds": time.cpu_seconds, "peak_mib": time.peak_mib}
    return {"seconds": time.seconds, "auroc": auroc} | resources


if __name__ == "__main__":
    typer.run(main)
