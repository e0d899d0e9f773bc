import io
import uuid
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.json_lines import json_lines
from hunch_duckdb.sources.python_function import function_rows
from hunch_duckdb.sources.values import cell_text


def test_every_librarys_missing_value_is_empty_text():
    missing = [None, float("nan"), Decimal("nan"), pd.NA, pd.NaT, pa.scalar(None, pa.string()), np.ma.masked]
    missing += [np.float32("nan"), np.datetime64("NaT", "s"), np.timedelta64("NaT", "s")]
    assert [cell_text(value) for value in missing] == [""] * len(missing)
    assert cell_text({"a": [pd.NA, pd.NaT]}) == '{"a":[null,null]}'


def test_single_values_keep_their_text():
    values = [0, np.int8(3), np.float32(1.5), np.True_, np.array([1, 2]), pa.scalar("a"), Decimal("1.50")]
    assert list(map(cell_text, values)) == ["0", "3", "1.5", "true", "[1,2]", "a", "1.50"]
    for value in (date(2024, 1, 2), pd.Timestamp("2024-01-02"), uuid.UUID(int=1), ValueError("why")):
        assert cell_text(value) == str(value)


def test_what_has_only_a_printout_is_refused():
    frame = pd.DataFrame({"a": ["x"]})
    table = pa.table(frame)
    tables = [
        frame,
        frame.a,
        frame.index,
        frame.groupby("a"),
        frame.groupby("a").a,
        frame.a.str,
        frame.a.array,
        table,
        table["a"],
        pa.array([1]),
        duckdb.sql("select 1"),
    ]
    for value in (*tables, [frame], object(), iter("a"), io.StringIO(), len, b"a", {"a"}, {}.keys()):
        with pytest.raises(SourceError, match="only a printout"):
            cell_text(value)


def test_a_function_that_yields_a_printout_is_told_the_row(tmp_path):
    (tmp_path / "make.py").write_text("def rows(): yield {'a': None}; yield {'a': object()}")
    rows = function_rows(tmp_path / "make.py", "rows")
    assert next(rows) == {"a": None}
    with pytest.raises(SourceError, match=r"row 2: .*printout"):
        next(rows)


def test_an_endless_json_line_is_refused_without_being_read(tmp_path):
    with (tmp_path / "t.jsonl").open("wb") as file:
        file.write(b'{"id": 1}\n{"id": "')
        file.truncate(1_500_000_000)
    with pytest.raises(SourceError, match="line 2: this line is over the limit of 64 MB"):
        list(json_lines(tmp_path / "t.jsonl"))
