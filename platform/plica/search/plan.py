"""Everything that a trial needs, fixed before the first one starts."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from plica.data.cache import Cache
from plica.data.cohort import Cohort
from plica.data.folds import Split, Splits
from plica.errors import InputError
from plica.models.own import source_digests
from plica.runs.folder import RunFolder
from plica.runs.records import FoldRef
from plica.stats.objective import Objective
from plica.storage import digest
from plica.study.load import StudyFile
from plica.study.schema import Study
from plica.study.settings import Settings


def objective_of(loaded: StudyFile) -> Objective:
    task, _, metric = loaded.study.search.metric.rpartition("/")
    return Objective((task,) if task else tuple(loaded.trained_tasks), metric)


@dataclass(frozen=True)
class Plan:
    loaded: StudyFile
    cohort: Cohort
    splits: Splits
    run: RunFolder
    cache: Cache
    synthetic: bool
    own_code: dict[str, str]
    """A digest of each of the user's own backbones, which workers read again for each trial."""

    @property
    def study(self) -> Study:
        return self.loaded.study

    @cached_property
    def objectives(self) -> dict[str, Objective]:
        """What each winner is best at, keyed like `RunRecord.winners`."""
        main = objective_of(self.loaded)
        per_task = self.loaded.trained_tasks if self.study.search.winners == "per_task" else []
        return main.and_each_of(per_task)

    def require_same_code(self) -> None:
        if source_digests(self.own_code) != self.own_code:
            raise InputError("a backbone's code changed during the sweep. Undo that, and resume.")

    def seed(self, split: Split) -> int:
        return self.study.validation.seed + split.repeat

    def key(self, settings: Settings, split: Split) -> str:
        """Names the result of training a trial's resolved `settings` on `split`."""
        rows = [hashlib.sha256(r.tobytes()).hexdigest() for r in (split.train, split.scored)]
        return digest(self._data, settings.model_dump(), rows, self.seed(split))

    def folds(self, settings: Settings, outer_fold: int | None) -> list[FoldRef]:
        return [
            FoldRef(key=self.key(settings, split), repeat=split.repeat, fold=split.fold)
            for split in self.splits.searches[outer_fold]
        ]

    @cached_property
    def _data(self) -> str:
        return self.cohort.fingerprint()
