"""A manifest's cases as requests to a bundle."""

from plica.data.cells import Cell, Problems, columns_of, read_cells
from plica.data.labels import one_spelling
from plica.data.table import read_table
from plica.errors import InputError
from plica.inference.cases import Request
from plica.runs.bundle import BundleRecord
from plica.storage import Location, locate
from plica.study.load import Source, source_of


def sources_of(record: BundleRecord) -> dict[str, Source]:
    return {name: source_of(name, [spec]) for name, spec in record.settings.inputs.items()}


def manifest_requests(
    record: BundleRecord, manifest: Location, encoding: str = "utf-8"
) -> list[Request | InputError]:
    """One for each row or, where the study has a case column, for each case as it first appears."""
    path, sources, case = locate(manifest), sources_of(record), record.data.case
    # An examination's number may repeat from one subject to the next.
    owners = [case, record.data.subject] if case else []
    table = read_table(path, [*columns_of(sources), *owners], encoding=encoding)
    problems: Problems = {}
    cells = {name: read_cells(table, source, path, problems) for name, source in sources.items()}
    members: dict[object, list[int]] = {at: [at] for at in range(len(table))}
    if case:
        keys = zip(*(one_spelling(table[column]) for column in owners), strict=True)
        members = {}
        for at, key in enumerate(keys):
            members.setdefault(key if all(key) else at, []).append(at)

    def request(rows: list[int]) -> dict[str, list[Cell]] | InputError:
        faults = [f"line {table.index[at]}: {text}" for at in rows for text in problems.get(at, ())]
        if faults:
            return InputError("; ".join(faults))
        return {name: [own[at] for at in rows] for name, own in cells.items()}

    return [request(rows) for rows in members.values()]
