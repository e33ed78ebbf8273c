"""Every reader gives one result, however Windows or a spreadsheet saved the file."""

import codecs
import csv
import gzip
import io
import os
import threading

import openpyxl
import pytest

from bayesgait import BayesgaitWarning, InputError, read_labels
from bayesgait.inputs._features import read_features
from bayesgait.tables import _delimited, _file
from bayesgait.tables._queries import read_queries
from bayesgait.tables._truth import read_truth


def labels(path):
    return read_labels(path).to_frame().drop(columns="attribute", errors="ignore").to_numpy().tolist()


def features(path):
    found = read_features(path)
    return [[item, *row] for item, row in zip(found.items, found.values.tolist(), strict=True)]


TABLES = {
    "comparisons": (
        labels,
        ["first", "second", "annotator", "label"],
        [["007", "Zoë", "José", 2], ["7", "007", "NA", -1], ["a, b; c", "7", "NA", 0]],
    ),
    "ratings": (
        labels,
        ["item", "annotator", "rating"],
        [["007", "José", 1], ["7", "bo", 3], ["Zoë", "bo", 2]],
    ),
    "classes": (
        labels,
        ["item", "annotator", "label"],
        [["007", "José", "NA"], ["7", "bo", "None"], ["Zoë", "bo", "left"]],
    ),
    "features": (
        features,
        ["item", "speed", "mass"],
        [["007", 1.25, -70], ["7", -0.5, 3], ["Zoë", 2, 0.125]],
    ),
    "truth": (
        lambda path: read_truth(path).to_numpy().tolist(),
        ["item", "attribute", "score"],
        [["007", "grâce", 1.25], ["7", "grâce", -2]],
    ),
    "queries": (
        lambda path: read_queries(path).columns.to_numpy().tolist(),
        ["first", "second"],
        [["007", "Zoë"], ["7", "007"]],
    ),
}


def text(rows, separator=",", ending="\n", number=str, **options):
    out = io.StringIO()
    cells = [[cell if isinstance(cell, str) else number(cell) for cell in row] for row in rows]
    csv.writer(out, delimiter=separator, lineterminator=ending, **options).writerows(cells)
    return out.getvalue()


def comma(value):
    return str(float(value)).replace(".", ",")


def workbook(*sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets:
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


FORMS = {
    "semicolons, decimal commas": lambda rows: text(rows, ";", number=comma),
    "tabs, decimal commas": lambda rows: text(rows, "\t", number=comma),
    "commas, decimal commas": lambda rows: text(rows, number=comma),
    "declared separator": lambda rows: "sep=;\n" + text(rows, ";"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "CRLF": lambda rows: text(rows, ending="\r\n"),
    "CR": lambda rows: text(rows, ending="\r"),
    "doubled CR": lambda rows: text(rows, ending="\r\r\n"),
    "no last line end": lambda rows: text(rows).rstrip(),
    "BOM": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "UTF-16 without BOM": lambda rows: text(rows).encode("utf-16-be"),
    "Windows-1252": lambda rows: text(rows).encode("cp1252"),
    "titles": lambda rows: "Gait study, round 2\nAnnotator;Bo\n\n" + text(rows, ";"),
    "padded title": lambda rows: text([["Item"] + [""] * (len(rows[0]) - 1), *rows]),
    "empty rows": lambda rows: text([part for row in rows for part in ([""] * len(row), row, [])]),
    "empty columns": lambda rows: text([["", "", row[0], "", *row[1:], ""] for row in rows]),
    "short rows": lambda rows: text([[*rows[0], "", ""], *rows[1:]]),
    "header case": lambda rows: text([[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "spaces": lambda rows: text([[f" {cell}\u00a0" for cell in row] for row in rows]),
    "signs": lambda rows: text(rows, number=lambda value: f"{float(value):+}".replace("-", "\u2212")),
    "fenced, with a rule": lambda rows: "```\n" + text([rows[0], ["-"] * len(rows[0]), *rows[1:]]) + "```\n",
    "row index": lambda rows: text([[str(at) if at else "", *row] for at, row in enumerate(rows)]),
    "joined files": lambda rows: text(rows[:2]) + "\ufeff" + text([rows[0], *rows[2:]]),
    "Excel's text wrapper": lambda rows: text(rows).replace("007", '="007"'),
    "workbook": lambda rows: workbook(("Notes", [["Collected in May"]]), ("Data", [["Round 2"], [], *rows])),
}


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("table", TABLES)
def test_every_form_gives_the_same_rows(tmp_path, table, form):
    read, header, rows = TABLES[table]
    content = FORMS[form]([header, *rows])
    (tmp_path / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read(tmp_path / "table") == rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n,,\n", "is empty"),
        (b"item,label\n", "header but no rows"),
        (b"item,label\na,x\nb,1,5\n", "row 3: 3 cells, but the header has 2"),
        (b'item,label\na,"x\nb,y\n', "row 2: a quotation mark"),
        (b'Title\n\nitem,label\na,"x\ny"\n,z\n', "row 6: the item is blank"),
        (b"item,label\n#NAME?,x\n", "a spreadsheet replaced it"),
        (b"item,label,Label\na,x,y\n", "could each be the label"),
        (b"item,label\nZo\xc3\xab,x\nZo\xeb,y\n", "mixes UTF-8"),
        (b"item,label\na\0,x\n", "not a table of text"),
        (codecs.BOM_UTF16_LE + b"abc", "not text in utf-16"),
        (b"\xd0\xcf\x11\xe0....", "old or password-protected"),
        (gzip.compress(b"item,label\n"), "Unpack"),
        (workbook(("a", [["item", "label"]]))[:500], "damaged"),
        (b'[{"item": "a",}]', "line 1: not valid JSON"),
        (b'{"a": [1, 2]}\n[3]', "not a Label Studio export"),
        (b'{"w": {"ann": 1, "ann": 2}}', "'ann' appears twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        read_labels(tmp_path / "t.csv")


def test_things_that_are_not_files(tmp_path):
    for source, cause in ((tmp_path, "is a folder"), (tmp_path / "no", "does not exist"), ([1], "not list")):
        with pytest.raises(InputError, match=cause):
            read_labels(source)


def test_a_video_is_pointed_to_the_commands_that_take_one(tmp_path):
    (tmp_path / "clip.MP4").write_bytes(b"\0\0\0 ftypisom")
    for read in (read_labels, read_queries, read_features):
        with pytest.raises(InputError, match=r"is a video.*--videos.*extract"):
            read(tmp_path / "clip.MP4")


def test_a_guessed_encoding_is_announced_and_can_be_overruled(tmp_path):
    (tmp_path / "t.csv").write_bytes("item,label\na,да\n".encode("cp1251"))
    with pytest.warns(BayesgaitWarning, match="--encoding"):
        read_labels(tmp_path / "t.csv")
    assert read_labels(tmp_path / "t.csv", encoding="cp1251").scale == ("да",)


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
def test_a_lone_accent_far_down_decides_the_encoding(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes(("item,label\n" + f"{'a' * 500},x\n" * 1000 + "é,y\n").encode(encoding))
    assert read_labels(tmp_path / "t.csv").items[-1] == "é"


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    path = tmp_path / "t.xlsx"
    path.write_bytes(workbook(*((name, [["item", "label"], [name, "x"]]) for name in ("May", "June"))))
    with pytest.raises(InputError, match="--sheet"):
        read_labels(path)
    assert read_labels(path, sheet="june").items == ("June",)


def test_a_workbook_shows_ids_as_its_cells_are_formatted(tmp_path):
    book = openpyxl.Workbook()
    for row in (["item", "label"], [7, "x"], [7.0, "y"]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert read_labels(tmp_path / "t.xlsx").items == ("007", "7")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=["item,label\na,x\n"], daemon=True).start()
    assert read_labels(tmp_path / "pipe").items == ("a",)


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (_delimited, "MAX_ROWS", "2 rows"),
        (_file, "MAX_ROWS", "2 rows"),
        (_file, "MAX_COLUMNS", "2 columns"),
        (_file, "MAX_CELLS", "2 cells"),
        (_file, "MAX_BYTES", "larger than"),
    ],
)
def test_size_limits(tmp_path, monkeypatch, module, limit, cause):
    (tmp_path / "t.csv").write_text("item,annotator,label\n" + "a,b,c\n" * 100)
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "t.csv")
