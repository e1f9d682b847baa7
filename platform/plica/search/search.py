"""One search over one set of folds: its trials, and who leads."""

from collections import deque

from plica.errors import TrainingError
from plica.models.defaults import with_backbone_defaults
from plica.runs.records import TrialRecord
from plica.search.jobs import FoldJob
from plica.search.plan import Plan
from plica.search.proposals import Proposer
from plica.stats.objective import Objective, score_trial
from plica.study.settings import Settings
from plica.study.space import Point

_FAILURES_TO_GIVE_UP = 3


class Search:
    def __init__(self, plan: Plan, outer_fold: int | None, earlier: list[TrialRecord]) -> None:
        self.plan, self.outer_fold = plan, outer_fold
        self.proposer = Proposer(plan.study, outer_fold)
        self.trials: list[TrialRecord] = []
        self.settings: dict[str, Settings] = {}
        self._to_resume: deque[TrialRecord] = deque()
        self._running: dict[str, int] = {}
        self._used_up = False
        for trial in earlier:
            self._add(trial, self.proposer.recall(trial.parameters))
            if trial.status in ("running", "failed"):  # a failure's cause may have been mended
                trial.status, trial.reason = "running", None
                self._to_resume.append(trial)
            else:
                self.proposer.tell(int(trial.name[1:]), trial.status, trial.score)

    @property
    def size(self) -> int:
        return len(self.trials) if self._used_up else max(self.proposer.total, len(self.trials))

    @property
    def is_over(self) -> bool:
        return len(self.trials) >= self.size and not self._to_resume and not self._running

    def start_trial(self, parts: int) -> list[FoldJob]:
        """The next trial, its folds dealt over up to `parts` jobs. Empty if none is left."""
        trial = self._to_resume.popleft() if self._to_resume else self._new_trial()
        if trial is None:
            return []
        self.plan.run.write_trial(trial)
        splits = self.plan.splits.searches[self.outer_fold]
        folds = [(fold.key, split) for fold, split in zip(trial.folds, splits, strict=True)]
        self._running[trial.name] = parts = min(parts, len(folds))
        settings, prune = self.settings[trial.name], self.plan.study.search.prune
        return [FoldJob(trial, settings, folds[at::parts], prune) for at in range(parts)]

    def finish(self, name: str, failure: str | None) -> TrialRecord | None:
        """Note that one of a trial's jobs ended. Gives the trial once they all have."""
        trial, run = self.trials[int(name[1:])], self.plan.run
        trial.reason = trial.reason or failure
        self._running[name] -= 1
        if self._running[name]:
            return None
        del self._running[name]
        finished = run.finished_folds(trial)
        trial.seconds = sum(run.read_fold(fold.key).seconds for fold in finished)
        if trial.reason:
            trial.status = "failed"
        else:
            trial.status = "completed" if len(finished) == len(trial.folds) else "pruned"
            self._score(trial)
        run.write_trial(trial)
        run.write_leaders(self.outer_fold, self.leaders())
        self.proposer.tell(int(name[1:]), trial.status, trial.score)
        self._stop_if_nothing_works()
        return trial

    def leaders(self) -> dict[str, TrialRecord]:
        """The best completed trial for each objective that has one. The earlier wins a tie."""
        completed, leaders = [t for t in self.trials if t.status == "completed"], {}
        for name in self.plan.objectives:
            scores = [trial.task_scores.get(name) if name else trial.score for trial in completed]
            if known := [score for score in scores if score is not None]:
                leaders[name] = completed[scores.index(max(known))]
        return leaders

    def winners(self) -> dict[str, TrialRecord]:
        leaders = self.leaders()
        if "" in leaders:
            return leaders
        if any(trial.status == "completed" for trial in self.trials):
            raise TrainingError(
                f"no trial has a score for search.metric ({self.plan.study.search.metric}). "
                "It needs a trial that trains all its tasks, and each class among those scored."
            )
        reasons = [f"  {trial.name}: {trial.reason}" for trial in self.trials[:10]]
        raise TrainingError("\n".join(["every trial failed:", *reasons]))

    def _new_trial(self) -> TrialRecord | None:
        point = None if self._used_up else self.proposer.propose()
        if point is None:
            self._used_up = True
            return None
        trial = TrialRecord(
            name=f"t{len(self.trials):02d}",
            outer_fold=self.outer_fold,
            parameters=point.parameters,
            settings=point.chosen,
            resolved=with_backbone_defaults(point.settings).model_dump(mode="json"),
            folds=self.plan.folds(point.settings, self.outer_fold),
        )
        return self._add(trial, point)

    def _add(self, trial: TrialRecord, point: Point) -> TrialRecord:
        self.trials.append(trial)
        self.settings[trial.name] = point.settings
        return trial

    def _score(self, trial: TrialRecord) -> None:
        table, classes = self.plan.run.predictions([trial]), self.plan.cohort.classes
        objective = self.plan.objectives[""]
        trial.score = score_trial(table, classes, objective)
        for task in self.settings[trial.name].weights:
            score = score_trial(table, classes, Objective((task,), objective.metric))
            if score is not None:
                trial.task_scores[task] = score

    def _stop_if_nothing_works(self) -> None:
        ended = [trial for trial in self.trials if trial.status != "running"]
        reasons = {trial.reason for trial in ended}
        alike = len(ended) >= _FAILURES_TO_GIVE_UP and len(reasons) == 1 and None not in reasons
        # Failures come first because they are quick: a finished fold shows that something works.
        if alike and not any(map(self.plan.run.finished_folds, self.trials)):
            raise TrainingError(f"the first {len(ended)} trials failed alike: {reasons.pop()}")
