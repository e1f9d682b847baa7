import csv
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plica import InputError
from plica.data.table import read_table

COLUMNS = ["path", "subject", "label"]
ROWS = [["a.png", "007", "None"], ["b, c.png", "008", "声带"], ["d.png", "9", ""]]
CLEAN = 'path,subject,label\na.png,007,None\n"b, c.png",008,声带\nd.png,9,\n'


def read(tmp_path, content, name="manifest.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, COLUMNS, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "path;subject;label\na.png;007;None\nb, c.png;008;声带\nd.png;9;\n",
        "sep=;\npath;subject;label\na.png;007;None\nb, c.png;008;声带\nd.png;9;\n",
        "path\tsubject\tlabel\na.png\t007\tNone\nb, c.png\t008\t声带\nd.png\t9\t\n",
        "Clinic export, March,,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("path,subject,label", " Path , SUBJECT,Label\u00a0").replace("007", " 007 "),
        CLEAN.replace("d.png", "path,subject,label\nd.png"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text)[COLUMNS].to_numpy().tolist() == ROWS


def test_lines_are_numbered_as_an_editor_shows_them(tmp_path):
    text = 'Title\n\npath,subject,label\na,1,"two\nlines"\n\nb,2,x\n'
    assert read(tmp_path, text).index.tolist() == [4, 7]


def test_a_workbook_keeps_shown_zeros_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes for the reader"])
    sheet = book.create_sheet("frames")
    for row in [["Export"], [], COLUMNS, ["a.png", 7, 1.0], ["b.png", None, "None"]]:
        sheet.append(row)
    sheet["B4"].number_format = "000"
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "m.xlsx")
    expected = [["a.png", "007", "1"], ["b.png", "007", "None"]]
    assert read_table(tmp_path / "m.xlsx", COLUMNS).to_numpy().tolist() == expected
    book.copy_worksheet(sheet)
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match="several sheets fit"):
        read_table(tmp_path / "m.xlsx", COLUMNS)
    assert read_table(tmp_path / "m.xlsx", COLUMNS, sheet="frames").to_numpy().tolist() == expected


def test_parquet_numbers_and_nulls_become_text(tmp_path):
    frame = pd.DataFrame({"path": ["a", "b"], "subject": [1, 2], "label": [1.0, None]})
    table = read(tmp_path, frame.to_parquet(), "m.parquet")
    assert table.to_numpy().tolist() == [["a", "1", "1"], ["b", "2", ""]]


def test_another_encoding_is_named_and_never_guessed(tmp_path):
    with pytest.raises(InputError, match=r"line 3 is not utf-8 .*data\.encoding"):
        read(tmp_path, CLEAN.encode("gbk"))
    assert read(tmp_path, CLEAN.encode("gbk"), encoding="gbk").to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,subject,label\n", "no rows"),
        ("path,subjct,label\na,1,x\n", "no column 'subject'. Did you mean 'subjct'"),
        ("path,subject,label,Label\na,1,x,y\n", "two columns are named 'label'"),
        ("path,subject,label\na,1,x\nb, c,2,x\n", "line 3 has 4 cells"),
        ("path,subject,label\na,1,x\nb,2", "line 3 has 2 cells"),
        ('path,subject,label\na,1,"x\nb,2,y\nc,3,y\n', "line 2: a quote is never closed"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"manifest.csv: .*{message}"):
        read(tmp_path, text)


CELL = st.text('ab0,;\t"| é声\n', max_size=6).map(str.strip)


@settings(
    derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    rows=st.lists(st.lists(CELL, min_size=3, max_size=3).filter(any), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_writes_comes_back(tmp_path, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([COLUMNS, *rows])
    assert read(tmp_path, text.getvalue()).to_numpy().tolist() == rows
