import duckdb
import pytest

from hunch_duckdb.spec.rules import Rule

ROW = {
    "n": "10",
    "m": "9",
    "empty": "",
    "word": "it's",
    "off": "false",
    "anger": "2:Furious",
    "topics": "refund|pin",
}


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("n > 9", True),
        ("n > m", True),
        ("n == 10.0", True),
        ("n == '10.0'", False),
        ("-1 < m <= 9", True),
        ("empty < 5", False),
        ("empty != 5", False),
        ("not empty < 5", True),
        ("empty < n", False),
        ("empty == None and empty == ''", True),
        ("word > 0", None),
        ("word > n", None),
        ("word > off", True),
        ("n < 5 and word > 0", False),
        ("topics > 0", False),
        ('word == "it\'s"', True),
        ('word == "\' or true --"', False),
        ("n in (1, 10) and word not in ['a', 'b']", True),
        ("word in []", False),
        ("'t' in word", True),
        ("'fund' in topics", False),
        ("'pin' in topics", True),
        ("anger >= 2", True),
        ("off or empty", False),
        ("off == False and word", True),
        ("n == 1\n  or m == 9  # either", True),
    ],
)
def test_a_rule_means_what_it_reads_as(rule, holds):
    sql = Rule(rule, {"anger": "score", "topics": "multi"}).sql()
    columns = ", ".join(f'${name} as "{name}"' for name in ROW)
    assert duckdb.execute(f"select {sql} from (select {columns})", ROW).fetchall() == [(holds,)]


@pytest.mark.parametrize(
    ("number", "spellings"),
    [
        (1250.5, ["1250.5", "1,250.50", "1250,50", "1.250,50", "1 250,5", "1\u202f250,50\xa0€", "1'250.50"]),
        (900, ["$900", " € 900 ", "900€", "+£900.00", "9e2"]),
        (-1250, ["-$1,250", "$-1,250.00", "-1 250"]),
        (1250000, ["1,250,000", "1.250.000", "12,50,000"]),
        (0.125, ["0,125", "0.125"]),
        (1.25, ["1.250", "1,25"]),
    ],
)
def test_a_number_is_read_as_people_write_it(con, number, spellings):
    sql = f"select {Rule(f'x == {number}', {}).sql()} from unnest(?) as t(x)"
    assert con.execute(sql, [spellings]).fetchall() == [(True,)] * len(spellings)


@pytest.mark.parametrize("rule", ["x > 1", "x != 1", "x > y"])
def test_a_cell_with_two_readings_or_none_is_unknown_and_an_empty_one_is_false(con, rule):
    unknown, empty = ["1,250", "€1.250", "1,2,3", "12%", "$9k", "n/a", "01.02.2024"], ["", " ", "NaN", None]
    sql = f"select {Rule(rule, {}).sql()} from (select unnest(?) as x, 5 as y)"
    assert [held for (held,) in con.execute(sql, [unknown + empty]).fetchall()] == [None] * 7 + [False] * 4


@pytest.mark.parametrize(
    "rule", ["f(x)", "a.b == 1", "a + 1 > 2", "a is None", "a == b'x'", "", "(" * 500, "a == 1e999"]
)
def test_anything_else_is_refused(rule):
    with pytest.raises(ValueError, match=r"not allowed|cannot be read|instead of"):
        Rule(rule, {})
