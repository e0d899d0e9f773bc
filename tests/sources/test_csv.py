import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.needed import header_of, missing_column
from hunch_duckdb.sources.reader import open_source
from hunch_duckdb.spec.models import CsvSettings

WANTED = ["id", "text", "gold"]
CLEAN = 'id,text,gold\n00123,"Café, ""two""\nlines",1.50\n2, NULL ,\n'
ROWS = [["00123", 'Café, "two"\nlines', "1.50"], ["2", " NULL ", ""]]


def opened(folder, content, *, wanted=WANTED, name="rows.csv", **settings):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    key = "id" if "id" in wanted else None
    return open_source(name, folder, csv=CsvSettings(**settings), key=key, wanted=wanted)


def cells(source):
    return [list(row.values()) for batch in source.batches() for row in batch.to_pylist()]


SAVED_AS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "bom before a quote": CLEAN.replace("id", '"id"').encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "semicolons": 'sep=;\nid;text;gold\n00123;"Café, ""two""\nlines";1.50\n2; NULL ;\n',
    "tabs": 'id\ttext\tgold\n00123\t"Café, ""two""\nlines"\t1.50\n2\t NULL \t\n',
    "title": "Tickets, March,,\n\n" + CLEAN,
    "title on two lines": '"Tickets\nMarch"\n' + CLEAN,
    "title with stray quotes": '"Q3" tickets\n' + CLEAN,
    "header case": CLEAN.replace("id,text,gold", "ID, Text ,GOLD"),
    "empty rows": CLEAN.replace("\n2", "\n,,\n\n , ,\n2") + ",,\n",
    "mixed line ends": CLEAN.replace("gold\n", "gold\r\n"),
    "last empty cell dropped": CLEAN.replace("NULL ,", "NULL "),
    "unused columns": CLEAN.replace("gold", "gold,,").replace("1.50", "1.50,,").replace("L ,", "L ,,,"),
    "joined exports": CLEAN.replace("\n2", "\nid,text,gold\n2"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, content):
    source = opened(tmp_path, content)
    source.check()
    assert source.columns == header_of("rows.csv", tmp_path, csv=CsvSettings(), wanted=WANTED) == WANTED
    assert cells(source) == cells(source) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        'id, text, gold\n1, "a, b", yes\n2, c, \n',
        'id, text, gold\n1,"a, b", yes\n2, c,\n',
        'id,text,gold\n1, "a, b",yes\n2,c,\n',
    ],
)
def test_spaces_typed_after_delimiters_are_dropped(tmp_path, content):
    assert cells(opened(tmp_path, content)) == [["1", "a, b", "yes"], ["2", "c", ""]]


@pytest.mark.parametrize("title", ["", "Tickets\n", "Tickets,\n"])
def test_the_header_over_pandas_index_is_found_without_a_spec(tmp_path, title):
    source = opened(tmp_path, title + ",text\n0,hello there\n1,good bye\n2,so long\n", wanted=[])
    assert (source.columns, source.num_rows) == (["column_1", "text"], 3)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_huge_last_row_is_an_error_and_pythons_own_limit_is_left_alone(tmp_path, quote):
    with pytest.raises(SourceError, match=r"line 3: .* 16 MB"):
        opened(tmp_path, f"id,text\n1,a\n2,{quote}{'x' * 70_000_000}{quote}")
    assert csv.field_size_limit() == 131_072


def test_what_was_skipped_or_filled_is_counted(tmp_path):
    source = opened(tmp_path, "Title\nid,text,gold\n,,\n1,a\n2\n,,\n")
    assert cells(source) == [["1", "a", ""]]
    assert source.notes == [
        "1 line above the header skipped",
        "2 empty rows skipped",
        "1 short row filled with empty cells",
        "1 short row skipped, with nothing in the spec's columns",
    ]


def test_a_full_row_with_nothing_to_judge_is_kept_and_pointed_out(tmp_path):
    source = opened(tmp_path, "id,text,amount\n1,a,5\nTotal,,5\n")
    assert (source.num_rows, source.notes) == (2, ["1 row kept with nothing in the spec's columns"])


def test_settings_settle_an_ambiguous_file(tmp_path):
    content = "a,b\nx^y\né^2\n".encode("cp1252")
    source = opened(tmp_path, content, wanted=[], encoding="cp1252", delimiter="^", skip=1)
    assert (source.columns, cells(source)) == (["x", "y"], [["é", "2"]])


def test_a_title_is_passed_over_when_the_spec_names_no_column(tmp_path):
    assert cells(opened(tmp_path, SAVED_AS["title"].replace(", March", ""), wanted=[])) == ROWS


def test_a_cell_that_holds_a_columns_name_is_not_the_header(tmp_path):
    source = opened(tmp_path, "n,body\n1,hello\n2,text\n", wanted=["text"])
    assert source.columns == ["n", "body"]
    assert "csv: {skip: N}" in missing_column("text", source.columns, "rows.csv")


def test_the_message_for_a_missing_column_names_the_nearest_and_the_setting():
    assert "Did you mean 'texts'?" in missing_column("text", ["id", "texts"], "a.parquet")
    assert "csv:" not in missing_column("text", ["id", "texts"], "a.parquet")
    assert "delimiter" in missing_column("text", ["id^text"], "a.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + '3,"open,a\n4,b,c\n', "line 5: a quote that opens here is never closed"),
        (CLEAN + '3,a,"open\n4,b,c\n', "line 5: a quote that opens here is never closed"),
        (CLEAN + '3,"open,a\n4,"b",c\n', "line 5: a quote .* on line 6"),
        (CLEAN + "3,a,b,c\n", "line 5: 4 fields, but the header on line 1 has 3"),
        (CLEAN + ",,\n\n00123,a,b\n", "line 7: the key 'id' is repeated: '00123' is also at .*line 2"),
        ("id,text,Text \n1,a,b\n", "line 1: the column 'text' is repeated"),
        (CLEAN.encode("cp1252"), "line 2: this is not utf-8 text.*encoding: cp1252"),
        ("", "is empty"),
        ("\n,,\n", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(SourceError, match=message):
        opened(tmp_path, content).check()


@pytest.mark.parametrize("setting", [{"encoding": "klingon"}, {"delimiter": "semicolon"}, {"skip": 9}])
def test_a_bad_setting_is_named(tmp_path, setting):
    with pytest.raises(SourceError, match="csv: {" + next(iter(setting))):
        opened(tmp_path, CLEAN, **setting)


def test_a_header_alone_has_columns_and_no_rows(tmp_path):
    source = opened(tmp_path, "id,text,gold\n")
    source.check()
    assert (source.columns, cells(source)) == (WANTED, [])


def test_a_cell_may_be_16_mb_and_no_more(tmp_path):
    cell = "x" * 2**24
    assert cells(opened(tmp_path, f'id,text\n1,"{cell}"\n2,"{cell}"\n3,b\n')) == [
        ["1", cell],
        ["2", cell],
        ["3", "b"],
    ]
    with pytest.raises(SourceError, match=r"line 3: .* 16 MB"):
        opened(tmp_path, f"id,text\n1,a\n2,{cell}x\n")


def test_a_short_row_far_into_a_file_neither_drops_nor_repeats_rows(tmp_path):
    rows = [[str(i), f"row {i} " * 20 + "\n.", "yes"] for i in range(120_000)]
    body = "".join(f'{i},"{text}",yes\n' for i, text, _ in rows)
    source = opened(tmp_path, f"id,text,gold\n,,\n{body}last,short\n")
    assert cells(source) == [*rows, ["last", "short", ""]]
    assert source.notes == ["1 empty row skipped", "1 short row filled with empty cells"]


def test_an_unclosed_quote_far_into_a_file_is_found(tmp_path):
    body = "".join(f"{i},{'some text ' * 20},yes\n" for i in range(60_000))
    with pytest.raises(SourceError, match="line 60002: a quote"):
        opened(tmp_path, f'id,text,gold\n{body}a,b,"c\nd,e,f\n')


def test_a_glob_joins_files_by_column_name_and_checks_keys_across_them(tmp_path):
    (tmp_path / "a[1].csv").write_text("id,text\n1,a\n")
    (tmp_path / "a1.csv").write_text("Gold;Text;ID\nyes;b;2\n")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"id,text\n1,c\n"))
    source = open_source("*.csv*", tmp_path, csv=CsvSettings(), key="id", wanted=WANTED)
    assert source.columns == ["gold", "text", "id"]
    assert cells(source) == [["yes", "b", "2"], ["", "a", "1"], ["", "c", "1"]]
    with pytest.raises(SourceError, match=r"b\.csv\.gz, line 2: .*a\[1\]\.csv, line 2"):
        source.check()


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(st.lists(st.text(' ",;\t\n\\#é0', max_size=5), min_size=2, max_size=2), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, rows, delimiter, encoding):
    rows = [[str(i), *row] for i, row in enumerate(rows)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([WANTED, *rows])
    assert cells(opened(tmp_path_factory.mktemp("csv"), text.getvalue().encode(encoding))) == rows


def test_quoted_words_side_by_side_are_a_broken_cell_unless_they_are_escaped(tmp_path):
    with pytest.raises(SourceError, match="line 2: a quote that opens here"):
        opened(tmp_path, 'id,text,gold\n1,"He said" "no",1\n')
    assert cells(opened(tmp_path, 'id,text,gold\n1,"""a"" ""b""",1\n')) == [["1", '"a" "b"', "1"]]


def test_joined_exports_may_repeat_their_mark_and_change_the_headers_case(tmp_path):
    joined = "\ufeffid,text,gold\n1,a,x\n\ufeffid,text,gold\n2,b,y\nID,Text,Gold\n3,c,z\n"
    assert [row[0] for row in cells(opened(tmp_path, joined))] == ["1", "2", "3"]


def test_a_delimiter_inside_the_cells_does_not_beat_the_headers(tmp_path):
    source = opened(tmp_path, "id,message\n1,a|b|c\n2,d|e|f\n", wanted=[])
    assert cells(source) == [["1", "a|b|c"], ["2", "d|e|f"]]


def test_a_compressed_file_that_was_cut_short_is_named(tmp_path):
    whole = gzip.compress(("id,text,gold\n" + "".join(f"{n},row {n},x\n" for n in range(90_000))).encode())
    with pytest.raises(SourceError, match=r"rows\.csv\.gz cannot be read"):
        opened(tmp_path, whole[:-500], name="rows.csv.gz")


@pytest.mark.parametrize("padding", range(8))
def test_rows_and_line_numbers_are_the_same_wherever_a_block_of_lines_ends(tmp_path, padding):
    """The padding moves the end of the first block through a quoted cell and both kinds of line end."""
    rows = f'id,text\r\n1,{"x" * (2**18 - 20 + padding)}\r\n2,"a\r\nb"\r\n\u2003,\r\n3,c\r\n'
    assert cells(opened(tmp_path, rows))[1:] == [["2", "a\r\nb"], ["3", "c"]]
    with pytest.raises(SourceError, match=r"line 7: the key 'id' is repeated: '2' is also at .*line 3"):
        opened(tmp_path, rows + "2,d\r\n").check()
