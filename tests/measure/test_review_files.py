"""A review file as spreadsheets, editors and older versions save it."""

import duckdb
import pytest

from hunch_duckdb.measure.macros import Macros
from tests.measure.helpers import HEADER, verdict_line
from tests.specs import URGENT

PLAIN = HEADER + "".join(verdict_line(n, f"p=0.9 (row {n})", "labeled", "no") for n in (1, 2))
FORMS = {
    "semicolons": "\ufeff" + PLAIN.replace(",", ";").replace("\n", "\r\n"),
    "tabs": PLAIN.replace(",", "\t").replace("\n", "\r"),
    "title and empty rows": "Verdicts,,\n\n" + PLAIN.replace("\n", "\n,,,,,,,\n").rstrip(),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "spaced capitals": PLAIN.replace(HEADER, HEADER.upper()).replace(",", ", "),
    "notes": "".join(
        f"{note},{line}\n"
        for note, line in zip(["note", '"a, ""b""\nc"', '5" x'], PLAIN.splitlines(), strict=True)
    ),
    "joined": "".join(HEADER + line for line in PLAIN.splitlines(keepends=True)[1:]),
    "no kind in the header": PLAIN.replace(",kind", ""),
}


def by_the_macro(path):
    with duckdb.connect() as con:
        verdicts = Macros().render("read_reviews", path)
        return con.sql(f"select trim(label), kind from {verdicts} order by line").fetchall()


@pytest.mark.parametrize(("form", "encoding"), [*((form, "utf-8") for form in FORMS), ("tabs", "utf-16")])
def test_it_is_read_whole_and_appending_loses_nothing(work, form, encoding):
    work.rows([("p=0.9", "")] * 3)
    work.spec(questions={"urgent": URGENT})
    path = work.folder / "t.reviews.csv"
    path.write_bytes(FORMS[form].encode(encoding))
    if encoding == "utf-8":
        assert by_the_macro(path) == [("no", "audit")] * 2
    assert "1 to review" in work.hunch("review", keys="nuy").output
    assert "Nothing to review" in work.hunch("review").output
    saved = path.read_bytes().decode(encoding)
    assert all(line in saved for line in FORMS[form].splitlines())
    if encoding == "utf-8":
        assert by_the_macro(path) == [("no", "audit"), ("no", "audit"), ("yes", "audit")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [(None, "there is no file"), ("id,label\n1,yes\n", "not a review file"), (PLAIN + "=======\n", "line 4")],
)
def test_the_macro_refuses_what_it_cannot_read(tmp_path, text, complaint):
    if text:
        (tmp_path / "r.csv").write_text(text)
    with pytest.raises(duckdb.Error, match=complaint):
        by_the_macro(tmp_path / "r.csv")
