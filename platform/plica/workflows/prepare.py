"""From a study and its manifest to a checked cohort in folds."""

import numpy as np

from plica.data.cache import Cache
from plica.data.cohort import form_cohort
from plica.data.decoded import Mapper, find_unreadable
from plica.data.folds import split_cohort
from plica.data.manifest import Manifest
from plica.data.prepared import Prepared
from plica.study.inputs import Input
from plica.study.load import StudyFile
from plica.workflows.study import trial_variants


def prepare(loaded: StudyFile, manifest: Manifest, cache: Cache, mapper: Mapper = map) -> Prepared:
    """Decodes every recording, so that all bad rows are listed at once, before any training."""
    specs: dict[str, Input] = {}
    for settings in trial_variants(loaded):
        specs = {**settings.inputs, **specs}
    sound = np.setdiff1d(np.arange(len(manifest.rows)), list(manifest.problems))
    for name, spec in specs.items():
        cells = [manifest.cells[name][at] for at in sound]
        unreadable = find_unreadable(cache, spec, cells, mapper)
        manifest.add_problems({int(sound[at]): found for at, found in unreadable.items()})
    manifest = manifest.without_bad_rows(loaded.study.data.bad_rows)
    cohort = form_cohort(manifest, loaded)
    return Prepared(loaded, manifest, cohort, split_cohort(cohort, manifest.table, loaded), specs)
