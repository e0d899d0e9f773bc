import pytest

from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.editing import set_values

ACT = ("q", "act")
BELOW = ("q", "escalate", "below")


@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        ("# é😀\nq:\n  act: 0.5  # why\n", {ACT: 0.9}, "# é😀\nq:\n  act: 0.9  # why\n"),
        ("q:\n  act: 0.90\n", {ACT: 0.9}, "q:\n  act: 0.90\n"),
        ("q:\n  act:  # none\n", {ACT: 0.9}, "q:\n  act: 0.9  # none\n"),
        ("q:\n   a: 1 # x\n\n# next\nz: 1", {ACT: 1}, "q:\n   a: 1 # x\n   act: 1\n\n# next\nz: 1"),
        ("q:\n  a:\n  - 1\n  - 2", {ACT: 1}, "q:\n  a:\n  - 1\n  - 2\n  act: 1"),
        ("q:\n  a: 1\n  b: |\n    text", {ACT: 1}, "q:\n  a: 1\n  act: 1\n  b: |\n    text"),
        ("q:\n  b: |+\n    text\n\n", {ACT: 1}, "q:\n  act: 1\n  b: |+\n    text\n\n"),
        ("q: {a: why?, }\n", {ACT: 1}, "q: {a: why?, act: 1, }\n"),
        ("q: {}\n", {BELOW: 0.0001}, "q: {escalate: {below: 0.0001}}\n"),
        ("q:\n  escalate:\n", {BELOW: 0.5}, "q:\n  escalate: {below: 0.5}\n"),
        ("q:\n  act:\n    yes: 1\n    no: 1\nz: 1\n", {ACT: 0.5}, "q:\n  act: 0.5\nz: 1\n"),
        (
            "q:\n  act:\n    yes: 1 # a\n    no: 1 # b\n",
            {ACT: {"yes": 0.5, "no": 0.6}},
            "q:\n  act:\n    yes: 0.5 # a\n    no: 0.6 # b\n",
        ),
        ("m: 'a'\nn: \"b\"\n", {("m",): "it's", ("n",): "c"}, "m: 'it''s'\nn: \"c\"\n"),
        ("m: >\n  a\n\nn: b\n", {("m",): "x: y", ("n",): "007"}, "m: 'x: y'\n\nn: '007'\n"),
        ("j: t\nq:\n  a: 1\n", {("model",): "distilled:s/t"}, "j: t\nmodel: distilled:s/t\nq:\n  a: 1\n"),
        ("a: &x 1\nq:\n  act: *x\n", {ACT: 0.5}, "a: &x 1\nq:\n  act: 0.5\n"),
        ("a: &x {act: 1}\nq:\n  <<: *x\n", {ACT: 0.5}, "a: &x {act: 1}\nq:\n  <<: *x\n  act: 0.5\n"),
        ("q:\n- {a: 1}\n- a: 2\n", {("q", 1, "b"): True}, "q:\n- {a: 1}\n- a: 2\n  b: true\n"),
    ],
)
@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_only_the_value_changes(tmp_path, before, values, after, line_end, encoding):
    file = tmp_path / "spec.yml"
    file.write_bytes(before.replace("\n", line_end).encode(encoding))
    assert set_values(file, values, dry_run=True) == set_values(file, values) == (before != after)
    assert file.read_bytes() == after.replace("\n", line_end).encode(encoding)


@pytest.mark.parametrize(
    "text", ["q:\n  act: &x 1\nz: *x\n", "z: &x {a: 1}\nq: *x\n", "q: &x {a: 1}\nz: {<<: *x}\n", "q: text\n"]
)
def test_an_edit_that_would_change_other_values_is_refused(tmp_path, text):
    (file := tmp_path / "spec.yml").write_text(text)
    with pytest.raises(HunchError, match=r"left as it is.*anchor.*q\.act: 0\.5"):
        set_values(file, {ACT: 0.5})
    assert file.read_text() == text
