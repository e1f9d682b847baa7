"""The order of a sweep's work: searches, then outer folds and refits, then the locked test set."""

from collections import deque
from collections.abc import Callable

from plica.errors import TrainingError
from plica.runs.bundle import Bundle
from plica.runs.records import FoldRef, TrialRecord
from plica.search.jobs import FoldJob, Job, RefitJob, TestJob
from plica.search.plan import Plan
from plica.search.search import Search
from plica.storage import digest


class Schedule:
    """Hands out jobs and hears how they ended. Whatever runs them needs to know nothing else."""

    def __init__(
        self,
        plan: Plan,
        slots: int = 1,
        final: bool = False,
        on_trial: Callable[[TrialRecord], None] = lambda trial: None,
    ) -> None:
        self.plan, self.final, self.on_trial = plan, final, on_trial
        earlier = plan.run.trials()
        self.searches = {
            scope: Search(plan, scope, [t for t in earlier if t.outer_fold == scope], slots)
            for scope in plan.splits.searches
        }
        self._open = list(self.searches.values())
        self._waiting: deque[Job] = deque()
        self._running = 0

    @property
    def is_over(self) -> bool:
        return not (self._open or self._waiting or self._running)

    def next_job(self) -> Job | None:
        """None while there is nothing to start."""
        for offer in (Search.continue_trial, Search.start_trial, Search.help_trial):
            for search in list(self._open):
                if not self._waiting and (job := offer(search)):
                    self._waiting.append(job)
                if search.is_over:
                    self._open.remove(search)
                    self._conclude(search)
        if not self._waiting:
            return None
        self._running += 1
        return self._waiting.popleft()

    def finish(self, job: Job, failure: str | None) -> None:
        self._running -= 1
        search = self.searches[job.trial.outer_fold]
        if isinstance(job, FoldJob) and search in self._open:
            if trial := search.finish(job, failure):
                self.on_trial(trial)
        elif failure:
            raise TrainingError(f"the winner, {job.trial.name}, failed on all its data: {failure}")
        elif isinstance(job, RefitJob) and "" in job.winner_of:
            self._test(search, job.trial)

    def _conclude(self, search: Search) -> None:
        winners = search.winners()
        if search.outer_fold is None:
            record = self.plan.run.read()
            record.winners = {task: trial.name for task, trial in winners.items()}
            self.plan.run.write(record)
            self._refit(search, winners)
            return
        split, winner = self.plan.splits.outer[search.outer_fold], winners[""]
        settings = search.settings[winner.name]
        key = self.plan.key(settings, split)
        self._attach(search, winner, FoldRef(key=key, repeat=0, fold=split.fold, split="outer"))
        if not self.plan.run.has_fold(key):
            self._waiting.append(FoldJob(winner, settings, [(key, split)], may_prune=False))

    def _refit(self, search: Search, winners: dict[str, TrialRecord]) -> None:
        study, jobs = self.plan.study, dict[str, RefitJob]()
        for task in ["", *study.tasks]:
            bundle, origin = Bundle(self.plan.run.bundle_path(task)), None
            if trial := winners.get(task):
                settings = search.settings[trial.name]
                keys = [fold.key for fold in trial.folds if fold.split == "validation"]
                origin = digest(keys, study.name, study.sensitivities)
            if bundle.exists() and bundle.read().origin != origin:
                bundle.remove()  # an earlier winner must not pass for this one
            if trial and origin and study.search.refit and not bundle.exists():
                job = jobs.setdefault(origin, RefitJob(trial, settings, origin, []))
                job.winner_of.append(task)
        self._waiting.extend(jobs.values())
        if not any("" in job.winner_of for job in jobs.values()):
            self._test(search, winners[""])

    def _test(self, search: Search, winner: TrialRecord) -> None:
        run, bundle = self.plan.run, Bundle(self.plan.run.bundle_path())
        record, version = run.read(), bundle.read().version if bundle.exists() else None
        key = digest("test", version)
        if self.final and record.test_model != version:
            record.test_looks += 1  # counted before the look, so that none goes unrecorded
            record.test_model = version
            run.write(record)
        scored = version is not None and record.test_model == version
        fold = FoldRef(key=key, repeat=0, fold=0, split="test")
        self._attach(search, winner if scored else None, fold)
        if scored and not run.has_fold(key):
            self._waiting.append(TestJob(winner, key))

    def _attach(self, search: Search, winner: TrialRecord | None, extra: FoldRef) -> None:
        """Give this fold to the winner alone: more trials may have unseated an earlier one."""
        for trial in search.trials:
            folds = [fold for fold in trial.folds if fold.split == "validation"]
            folds += [extra] if winner and trial.name == winner.name else []
            if folds != trial.folds:
                trial.folds = folds
                self.plan.run.write_trial(trial)
