"""One search over one set of folds: its trials, and who leads."""

from collections import Counter, deque

from plica.data.folds import Split
from plica.errors import TrainingError
from plica.models.defaults import with_backbone_defaults
from plica.runs.records import TrialRecord
from plica.search.jobs import FoldJob
from plica.search.plan import Plan
from plica.search.proposals import Proposer
from plica.stats.objective import score_trial
from plica.study.settings import Settings

_FAILURES_TO_GIVE_UP = 3


class Search:
    def __init__(
        self, plan: Plan, outer_fold: int | None, earlier: list[TrialRecord], slots: int
    ) -> None:
        self.plan, self.outer_fold, self.slots = plan, outer_fold, slots
        self.proposer = Proposer(plan.study, outer_fold)
        self.trials: list[TrialRecord] = []
        self.settings: dict[str, Settings] = {}
        self._to_resume: deque[TrialRecord] = deque()
        self._left: dict[str, list[tuple[str, Split]]] = {}
        """For each trial under way, the folds that no job has been given."""
        self._running = Counter[str]()
        self._used_up = False
        for trial in earlier:
            self.proposer.recall(trial.parameters)
            self._add(trial)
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
        return len(self.trials) >= self.size and not self._to_resume and not self._left

    def continue_trial(self) -> FoldJob | None:
        """The next fold of a trial whose last one has ended."""
        return next((self._deal(name) for name in self._left if not self._running[name]), None)

    def start_trial(self) -> FoldJob | None:
        trial = self._to_resume.popleft() if self._to_resume else self._new_trial()
        if trial is None:
            return None
        self.plan.run.write_trial(trial)
        splits = self.plan.splits.searches[self.outer_fold]
        folds = [(fold.key, split) for fold, split in zip(trial.folds, splits, strict=True)]
        unfinished = [(key, split) for key, split in folds if not self.plan.run.has_fold(key)]
        self._left[trial.name] = unfinished or folds[:1]
        # Folds on cached features take less time than handing each one out.
        quick = all(spec["adapt"] == "frozen" for spec in trial.resolved["inputs"].values())
        plenty = self.size - len(self.trials) + len(self._to_resume) + 1 >= self.slots
        return self._deal(trial.name, len(folds) if quick and plenty else 1)

    def help_trial(self) -> FoldJob | None:
        """A fold to run beside a trial's others. It comes last, since pruning might spare it."""
        name = max(self._left, key=lambda name: len(self._left[name]), default=None)
        return self._deal(name) if name and self._left[name] else None

    def finish(self, job: FoldJob, failure: str | None) -> TrialRecord | None:
        """Note that one of a trial's jobs ended. Gives the trial if it was the last."""
        name, run = job.trial.name, self.plan.run
        trial = self.trials[int(name[1:])]
        run.look_again()
        stopped = not all(run.has_fold(key) for key, _ in job.folds)
        if stopped and not job.may_prune:
            failure = failure or f"its results did not appear in {run.path}"
        trial.reason = trial.reason or failure
        self._running[name] -= 1
        if failure or stopped:
            self._left[name].clear()
        if self._running[name] or self._left[name]:
            return None
        del self._left[name]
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

    def _deal(self, name: str, count: int = 1) -> FoldJob:
        folds, self._left[name] = self._left[name][:count], self._left[name][count:]
        self._running[name] += 1
        trial, prune = self.trials[int(name[1:])], self.plan.study.search.prune
        return FoldJob(trial, self.settings[name], folds, prune)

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
        )
        self._add(trial)
        trial.folds = self.plan.folds(self.settings[trial.name], self.outer_fold)
        return trial

    def _add(self, trial: TrialRecord) -> None:
        self.trials.append(trial)
        # As stored, so that neither a backbone's defaults nor a later release's change a trial.
        self.settings[trial.name] = Settings.model_validate(trial.resolved)

    def _score(self, trial: TrialRecord) -> None:
        table, classes = self.plan.run.predictions([trial]), self.plan.cohort.classes
        goals = self.plan.objectives[""].and_each_of(self.settings[trial.name].weights)
        scores = {name: score_trial(table, classes, goal) for name, goal in goals.items()}
        trial.score = scores.pop("")
        trial.task_scores = {task: score for task, score in scores.items() if score is not None}

    def _stop_if_nothing_works(self) -> None:
        ended = [trial for trial in self.trials if trial.status != "running"]
        reasons = {trial.reason for trial in ended}
        alike = len(ended) >= _FAILURES_TO_GIVE_UP and len(reasons) == 1 and None not in reasons
        # Failures come first because they are quick: a finished fold shows that something works.
        if alike and not any(map(self.plan.run.finished_folds, self.trials)):
            raise TrainingError(f"the first {len(ended)} trials failed alike: {reasons.pop()}")
