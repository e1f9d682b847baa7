"""Open a study and check it against the table of backbones, without any slow import."""

from plica.errors import StudyError
from plica.models.defaults import complete
from plica.storage import Location
from plica.study.load import Overrides, StudyFile, load_study
from plica.study.settings import Settings


def open_study(
    path: Location, data: Location | None = None, overrides: Overrides = ()
) -> StudyFile:
    loaded = load_study(path, data=data, overrides=overrides)
    try:
        trial_variants(loaded)
    except StudyError as error:
        raise StudyError(f"{loaded.path.name}: {error}") from None
    return loaded


def trial_variants(loaded: StudyFile) -> list[Settings]:
    return [complete(point.settings, loaded.path) for point in loaded.variants]
