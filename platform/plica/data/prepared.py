"""A study's data, once it has been read, checked and divided into folds."""

from dataclasses import dataclass

from plica.data.cohort import Cohort
from plica.data.folds import Splits
from plica.data.labels import label_key
from plica.data.manifest import Manifest
from plica.study.inputs import Input
from plica.study.load import StudyFile


@dataclass(frozen=True)
class Prepared:
    loaded: StudyFile
    manifest: Manifest
    cohort: Cohort
    splits: Splits
    decoded_as: dict[str, Input]
    """For each input, settings whose decoded pieces are now in the cache."""

    @property
    def synthetic(self) -> bool:
        table = self.manifest.table
        marks = [table[name] for name in table if label_key(name) == "synthetic"]
        return any(mark.map(label_key).isin(["yes", "true", "1"]).any() for mark in marks)
