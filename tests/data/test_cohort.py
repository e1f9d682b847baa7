import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from making import STILL, prepared_study
from plica import InputError, PlicaError

EVERY_ROW = {"data.where": {}}


@pytest.fixture
def table(tmp_path):
    """Twelve subjects of two pictures each."""
    (tmp_path / "in").mkdir()
    for row in range(24):
        Image.new("RGB", (20, 20), (row, 0, 0)).save(tmp_path / "in" / f"{row}.png")
    return pd.DataFrame(
        {
            "path": [f"in/{row}.png" for row in range(24)],
            "subject": [f"p{row // 2}" for row in range(24)],
            "diagnosis": ["healthy", "healthy", "cyst", "cyst"] * 6,
            "age": [f"{40 + row // 2},5" for row in range(24)],
        }
    )


def prepared(tmp_path, table, **overrides):
    table.to_csv(tmp_path / "manifest.csv", index=False)
    dotted = {key.replace("__", "."): value for key, value in overrides.items()}
    return prepared_study(tmp_path, "manifest.csv", overrides=EVERY_ROW | dotted)[0]


def test_case_spaces_and_windows_paths_give_the_same_cohort(tmp_path, table):
    clean = prepared(tmp_path, table).cohort
    table.loc[1, ["subject", "diagnosis"]] = [" P0", "HEALTHY. "]
    table["path"] = table["path"].str.replace("/", "\\")
    assert prepared(tmp_path, table).cohort.fingerprint() == clean.fingerprint()


def test_the_positive_class_is_last(tmp_path, table):
    assert prepared(tmp_path, table).cohort.classes == {"diagnosis": ["healthy", "cyst"]}
    named = prepared(tmp_path, table, tasks__diagnosis__positive="Healthy")
    assert named.cohort.classes == {"diagnosis": ["cyst", "healthy"]}


def test_an_empty_label_is_masked_and_none_is_a_class(tmp_path, table):
    table["diagnosis"] = table["diagnosis"].replace("healthy", "None")
    table.loc[2, "diagnosis"] = ""
    cohort = prepared(tmp_path, table).cohort
    assert cohort.classes["diagnosis"] == ["None", "cyst"]
    assert cohort.labels["diagnosis"][:4].tolist() == [0, 0, -1, 1]


def test_where_keeps_the_manifests_row_numbers(tmp_path, table):
    cohort = prepared(tmp_path, table, data__where={"age": {"min": 46}}).cohort
    assert cohort.rows.tolist() == list(range(12, 24))


def test_all_bad_rows_are_listed_at_once_and_dropped_only_on_request(tmp_path, table):
    table.loc[0, "path"] = "in/gone.png"
    table.loc[5, "subject"] = ""
    table.loc[7, "path"] = ""
    (tmp_path / "in/9.png").write_bytes(b"not a picture")
    with pytest.raises(InputError, match="4 of 24 rows") as raised:
        prepared(tmp_path, table)
    for part in [
        "line 2: ",
        "gone.png",
        "line 7: subject is empty",
        "line 9: path is",
        "line 11: ",
    ]:
        assert part in str(raised.value)
    kept = prepared(tmp_path, table, data__bad_rows="drop")
    assert kept.manifest.dropped == 4
    assert set(range(24)) - set(kept.cohort.rows) == {0, 5, 7, 9}


def test_subjects_who_share_a_file_are_never_parted(tmp_path, table):
    shutil.copy(tmp_path / "in/0.png", tmp_path / "in/23.png")
    for seed in range(8):
        for split in prepared(tmp_path, table, validation__seed=seed).splits.searches[None]:
            assert np.isin([0, 1, 22, 23], split.scored).sum() in (0, 4)


def test_a_file_links_subjects_across_inputs_too(tmp_path, table):
    table["closed"] = ["in/23.png", *table["path"][1:]]
    for seed in range(8):
        both = {"inputs__closed": STILL | {"column": "closed"}, "validation__seed": seed}
        for split in prepared(tmp_path, table, **both).splits.searches[None]:
            assert np.isin([0, 1, 22, 23], split.scored).sum() in (0, 4)


def test_a_study_without_files_is_divided_by_subject(tmp_path, table):
    table["report"] = "The same words for everyone."
    report = {"kind": "text", "column": "report", "backbone": "bert_tiny"}
    splits = prepared(tmp_path, table, inputs={"report": report}).splits.searches[None]
    assert [table["subject"][split.scored].nunique() for split in splits] == [6, 6]


def test_a_row_needs_one_input_even_if_each_may_be_missing(tmp_path, table):
    table.loc[3, "path"] = ""
    with pytest.raises(InputError, match="line 5: every input is empty"):
        prepared(tmp_path, table, inputs__frame__modality_dropout=0.1)


def test_a_flip_swaps_sides_in_every_task(tmp_path, table):
    table["diagnosis"] = ["normal", "normal", "left", "left", "right", "right"] * 4
    table["type"] = table["diagnosis"].replace({"left": "Left median", "right": "Right median"})
    tasks = {"side": {"column": "diagnosis", "mirror": {"left": "right"}}, "t": {"column": "type"}}
    cohort = prepared(tmp_path, table, tasks=tasks).cohort
    assert cohort.classes["t"] == ["Left median", "normal", "Right median"]
    assert cohort.mirrors["t"].tolist() == cohort.mirrors["side"].tolist() == [2, 1, 0]
    del tasks["side"]["mirror"]
    assert prepared(tmp_path, table, tasks=tasks).cohort.mirrors is None


@pytest.mark.parametrize(
    ("cells", "overrides", "message"),
    [
        ({(0, "diagnosis"): "NA"}, {}, "line 2 has the label 'NA'"),
        ({(0, "subject"): "7", (2, "subject"): "007"}, {}, "leading zeros"),
        ({(0, "diagnosis"): "cyst"}, {"data__case": "subject"}, "disagree on diagnosis"),
        ({}, {"tasks__diagnosis__positive": "cyts"}, "Did you mean 'cyst'"),
        ({}, {"tasks__diagnosis__mirror": {"lfet": "right"}}, "none of its words"),
        ({}, {"tasks__diagnosis__mirror": {"cyst": "polyp"}}, "which no row has"),
        ({}, {"data__where": {"diagnosis": "helthy"}}, "Did you mean 'healthy'"),
        ({}, {"data__where": {"diagnosis": "cyst"}}, "needs 2 to 100 classes"),
        ({}, {"validation__folds": 13}, "13 folds need as many subjects, not 12"),
        ({}, {"validation__column": "path"}, "lines 2 and 3 share a subject"),
    ],
)
def test_a_mistake_names_its_place(tmp_path, table, cells, overrides, message):
    for place, value in cells.items():
        table.loc[place] = value
    with pytest.raises(PlicaError, match=message):
        prepared(tmp_path, table, **overrides)
