"""Read a table of human readers' answers: one line for each reader and case."""

import pandas as pd

from plica.data.table import loosely, read_table
from plica.errors import InputError, suggest
from plica.runs.records import RunRecord
from plica.storage import Location, locate


def read_answers(location: Location, record: RunRecord, cohort: pd.DataFrame) -> pd.DataFrame:
    """`reader`, `task`, `answer` (a class index) and `row`, for every row of each answered case."""
    table, name = read_table(location, ["reader"]), locate(location).name
    columns = {loosely(column): column for column in table}
    cases = cohort.groupby(["subject", "case"], sort=False).ngroup()
    answered = pd.DataFrame({"reader": table["reader"]})
    answered["case"] = _match_cases(table, columns, record, cohort, cases, name)
    if len(twice := answered.index[answered.duplicated()]):
        raise InputError(f"{name}: line {twice[0]} repeats a reader and a case. Keep one answer.")

    answers = []
    for task, classes in record.classes.items():
        label_column = record.study.tasks[task].column
        if column := columns.get(loosely(task)) or columns.get(loosely(label_column)):
            said = table[column][table[column] != ""]
            index = said.map(loosely).map({loosely(label): k for k, label in enumerate(classes)})
            if len(unknown := said[index.isna()]):
                raise InputError(
                    f"{name}: line {unknown.index[0]}: {unknown.iloc[0]!r} is not a class of "
                    f"{task}. {suggest(unknown.iloc[0], classes)}"
                )
            answers.append(answered.loc[said.index].assign(task=task, answer=index.astype(int)))
    if not answers:
        tasks = ", ".join(record.classes)
        raise InputError(f"{name}: no column of answers. Name one after a task: {tasks}.")
    return pd.concat(answers).merge(pd.DataFrame({"case": cases, "row": cohort.index}), on="case")


def _match_cases(
    table: pd.DataFrame,
    columns: dict[str, str],
    record: RunRecord,
    cohort: pd.DataFrame,
    cases: pd.Series,
    name: str,
) -> pd.Series:
    data = record.study.data
    keys = {"row": cohort.index.to_series().astype("str")}
    if data.case:
        stored = zip(cohort["case"], cohort["subject"], strict=True)
        own = [case.removeprefix(f"{subject}/") for case, subject in stored]
        keys[data.case] = pd.Series(own, cohort.index)
    keys |= {data.subject: cohort["subject"]}
    key = next((key for key in keys if loosely(key) in columns), None)
    if key is None:
        raise InputError(f"{name}: no column says which case was read. Add {' or '.join(keys)}.")
    names, given = keys[key], table[columns[loosely(key)]]
    if key == data.case and loosely(data.subject) in columns:
        names, given = cohort["case"], table[columns[loosely(data.subject)]] + "/" + given
    known = pd.DataFrame({"key": names, "case": cases}).drop_duplicates()
    single = known.drop_duplicates("key", keep=False).set_index("key")["case"]
    matched = given.map(single)
    if len(lost := given[matched.isna()]):
        several = (known["key"] == lost.iloc[0]).any()
        problem = "has several cases. Add a `row` column" if several else "is not in this run"
        raise InputError(f"{name}: line {lost.index[0]}: {key} {lost.iloc[0]!r} {problem}.")
    return matched.astype(int)
