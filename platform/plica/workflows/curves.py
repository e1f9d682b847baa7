"""Send each fold's per-epoch curves to TensorBoard, and to MLflow when asked."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from tempfile import NamedTemporaryFile

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from plica.errors import StudyError
from plica.runs.folder import RunFolder
from plica.runs.records import TrialRecord
from plica.storage import write_atomically
from plica.study.schema import Study

Point = tuple[str, int, float]
"""A curve's name, an epoch and a value."""


def check_tracking(study: Study) -> None:
    if study.tracking.mlflow and find_spec("mlflow") is None:
        raise StudyError("tracking.mlflow needs MLflow: install plica's `mlflow` extra")


def write_curves(run: RunFolder) -> None:
    for trial in _scored_trials(run):
        folder = run.path / "tensorboard" / trial.name
        if not folder.exists():
            write_atomically(folder / "events.out.tfevents.plica", _events(_points(run, trial)))
    if uri := run.read().study.tracking.mlflow:
        _send_to_mlflow(run, uri)


def _scored_trials(run: RunFolder) -> list[TrialRecord]:
    main = [trial for trial in run.trials() if trial.outer_fold is None]
    return [trial for trial in main if trial.status in ("completed", "pruned")]


def _points(run: RunFolder, trial: TrialRecord) -> Iterator[Point]:
    for fold in run.finished_folds(trial):
        place = f"repeat{fold.repeat}-fold{fold.fold}" if fold.repeat else f"fold{fold.fold}"
        for epoch, values in enumerate(run.read_fold(fold.key).history, 1):
            yield from ((f"{name}/{place}", epoch, value) for name, value in values.items())


def _events(points: Iterator[Point]) -> bytes:
    with NamedTemporaryFile() as file:  # the run may be in a bucket
        writer = RecordWriter(file.name)
        for name, epoch, value in points:
            summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
            writer.write(Event(step=epoch, summary=summary).SerializeToString())
        writer.close()
        return file.read()


def _send_to_mlflow(run: RunFolder, uri: str) -> None:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, record = MlflowClient(uri), run.read()
    found = client.get_experiment_by_name(record.study.name)
    experiment = found.experiment_id if found else client.create_experiment(record.study.name)
    earlier = client.search_runs([experiment], f"tags.sweep = '{record.id}'", max_results=50_000)
    sent = {own.info.run_name for own in earlier if own.info.status == "FINISHED"}
    for trial in _scored_trials(run):
        if trial.name not in sent:
            own = client.create_run(experiment, tags={"sweep": record.id}, run_name=trial.name)
            scores = [(f"{task}/score", 0, score) for task, score in trial.task_scores.items()]
            points = [*_points(run, trial), *scores]
            client.log_batch(
                own.info.run_id,
                metrics=[Metric(name, value, 0, epoch) for name, epoch, value in points],
                params=[Param(key, str(value)) for key, value in trial.settings.items()],
            )
            client.set_terminated(own.info.run_id)
