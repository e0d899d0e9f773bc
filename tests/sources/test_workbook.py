from datetime import date, datetime

import pytest
from xlsxwriter import Workbook

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.needed import header_of
from hunch_duckdb.sources.reader import open_source
from hunch_duckdb.spec.models import CsvSettings


def write(path, **sheets):
    with Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def opened(source, folder):
    return open_source(source, folder, csv=CsvSettings(), key="id", wanted=["body"])


def cells(source):
    return [row["body"] for batch in source.batches_with_nulls() for row in batch.to_pylist()]


def test_cells_are_spelled_as_sql_would_spell_them(tmp_path):
    values = ["007", 7, 0.1 + 0.2, 123456789012345, True, date(2026, 3, 1), datetime(2026, 3, 1, 9, 30), None]
    write(tmp_path / "a.xlsx", Rows=[["id", "body"], *enumerate(values)])
    expected = ["007", "7", "0.3", "123456789012345", "true", "2026-03-01", "2026-03-01 09:30:00", None]
    assert cells(opened("xlsx(a.xlsx:Rows)", tmp_path)) == expected


def test_titles_margins_and_empty_rows_are_skipped_and_a_fault_names_its_row(tmp_path):
    header = [None, "ID", "Body "]
    write(
        tmp_path / "a.xlsx", Rows=[[], [None, "Tickets"], header, [None, 1, "a"], [], header, [None, 1, "b"]]
    )
    (tmp_path / "~$a.xlsx").write_text("Excel's lock file")
    source = opened("xlsx(*.xlsx:Rows)", tmp_path)
    assert (source.columns, cells(source), len(source.notes)) == (["id", "body"], ["a", "b"], 3)
    assert header_of("xlsx(a.xlsx:Rows)", tmp_path, csv=CsvSettings(), wanted=["id", "body"]) == [
        "id",
        "body",
    ]
    with pytest.raises(SourceError, match=r"sheet Rows, row 7: the key 'id' is repeated.*row 4"):
        source.check()
    with pytest.raises(SourceError, match=r"no sheet 'Row'\. Did you mean 'Rows'"):
        opened("xlsx(a.xlsx:Row)", tmp_path)


def test_the_sheet_with_the_specs_columns_is_read_unless_there_are_several(tmp_path):
    rows = [["id", "body"], [1, "a"]]
    write(tmp_path / "a.xlsx", Notes=[["Read me"]], Rows=rows)
    source = opened("a.xlsx", tmp_path)
    assert (cells(source), source.notes) == (["a"], ["1 other sheet not read"])
    write(tmp_path / "a.xlsx", May=rows, June=rows)
    with pytest.raises(SourceError, match=r"several sheets: May, June.*xlsx\(a.xlsx:May\)"):
        opened("a.xlsx", tmp_path)
