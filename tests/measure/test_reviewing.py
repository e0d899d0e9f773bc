import duckdb
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hunch_duckdb.measure.macros import Macros
from tests.dbt_support import DbtProject
from tests.measure.helpers import (
    GOLDEN_TEAM,
    GOLDEN_URGENT,
    HEADER,
    RIGHT,
    WRONG,
    flat,
    state_hash,
    verdict_line,
)
from tests.specs import URGENT


@pytest.fixture(scope="module")
def hashed():
    macros = Macros()
    bare, named = macros.render("state_hash", "b"), macros.render("state_hash", ["b", 'é"'])
    with duckdb.connect() as con:
        query = f'select {bare}, {named} from (select ?::varchar as b, null::varchar as "é""")'
        yield lambda text: con.execute(query, [text]).fetchall()


@settings(max_examples=40)
@given(st.text())
@example("".join(map(chr, range(160))) + "\\u001B \\\x1b \r\n \u2028 😀")
def test_state_hash_is_that_of_the_states_json(hashed, text):
    sent = text.replace("\r\n", "\n").replace("\r", "\n")
    assert hashed(text) == [(state_hash(sent), state_hash({"b": sent, 'é"': ""}))]


def test_a_verdict_follows_its_text_and_the_last_one_wins(work):
    work.rows([("p=0.9", "no")] * 5)
    work.spec()
    (work.folder / "t.reviews.csv").write_text(
        HEADER
        + verdict_line(1, "p=0.9 (row 1)", "key_right", "no", "disputed")
        + verdict_line(1, "p=0.9 (row 1)", "model_right", "yes", "disputed")
        + verdict_line(77, "p=0.9 (row 2)", "both_ok", "no|yes", "disputed")
        + verdict_line(3, "text that has since changed", "model_right", "yes", "disputed")
        + verdict_line(4, "p=0.9 (row 4)", "needs_context", kind="disputed")
        + verdict_line(5, "p=0.9 (row 5)", "labeled", "yes", question="another")
    )
    result = work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert urgent["gold"] == {"rows": 4, "from_reviews": 2, "dropped": 1, "lapsed": 1, "without_row": 0}
    assert (urgent["accuracy"]["value"], urgent["accuracy"]["basis"]) == (0.5, "gold")
    assert "2 disagreements with the answer key still to review" in flat(result)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("id,label\n1,yes\n", "is not a review file"),
        (HEADER + "<<<<<<< HEAD\n", "line 2 needs one of the verdicts"),
        (HEADER + verdict_line(1, "x", "labeled"), "line 2 has no label"),
        (HEADER + verdict_line(1, "p=0.9 (row 1)", "labeled", "maybe"), "or in t.reviews.csv"),
    ],
)
def test_a_broken_review_file_stops_the_run_before_paying(work, engine, text, complaint):
    work.rows(RIGHT)
    work.spec()
    (work.folder / "t.reviews.csv").write_text(text)
    result = work.hunch("test")
    assert (result.exit_code, engine.calls) == (1, [])
    assert complaint in result.stderr


def test_reviewing_disagreements_and_an_audit_corrects_the_estimate(work):
    work.rows([*[("p=0.9", "yes")] * 18, *WRONG])
    work.spec(tests={"urgent": {"min_accuracy": 0.8}})
    work.hunch("review", "--audit", "4", "--reviewer", "me", keys="yy" + "yyyn")
    assert [(v["kind"], v["verdict"]) for v in work.verdicts] == [
        ("disputed", "model_right"),
        ("disputed", "key_right"),
        *[("audit", "confirmed")] * 3,
        ("audit", "labeled"),
    ]
    assert work.verdicts[0]["state_hash"] == state_hash("p=0.8 (row 19)")
    assert "Nothing to review" in work.hunch("review", "--audit", "4").output
    result = work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert result.exit_code == 1
    assert urgent["accuracy"]["value"] == urgent["checks"][0]["value"] == (18 * 3 / 4 + 1) / 20
    assert "estimated from reviews, with 4 random audits" in result.output


def test_without_a_key_only_audits_measure_accuracy(work):
    work.rows([("p=0.6", ""), *[("p=0.9", "")] * 9])
    work.spec(questions={"urgent": URGENT | {"act": 0.8}}, tests={"urgent": {"min_accuracy": 0.5}})
    work.hunch("review", "--audit", "0", keys="y")
    assert [v["kind"] for v in work.verdicts] == ["uncertain"]
    assert "cannot be measured: no answer key and no random audit" in flat(work.hunch("test"))
    assert "10 to review: 10 audit" in work.hunch("review", "--list").output
    work.hunch("review", "--limit", "4", keys="yyyn")
    assert work.hunch("test").exit_code == 0
    assert work.judgment["questions"]["urgent"]["accuracy"]["value"] == 0.75


def test_copies_of_an_audited_text_get_its_gold_but_are_not_audits(work):
    (work.folder / "rows.csv").write_text("id,body\n1,p=0.9\n2,p=0.9\n3,p=0.9\n4,p=0.8\n")
    work.spec(questions={"urgent": URGENT})
    (work.folder / "t.reviews.csv").write_text(HEADER + verdict_line(2, "p=0.9", "confirmed", "yes"))
    work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert (urgent["gold"]["rows"], urgent["accuracy"]["audits"]) == (3, 1)


def test_a_multis_verdicts_correct_its_whole_set_and_its_metrics(work):
    work.rows([("p=0.9", "a"), ("p=0.9", "a|b")])
    multi = {"type": "multi", "instructions": "Which?", "criteria": {"a": None, "b": None}, "gold": "gold"}
    work.spec(questions={"topics": multi}, metrics={"m": {"rule": "'b' in topics"}})
    work.hunch("review", "--question", "topics", keys="y" * 4)
    work.hunch("test")
    assert work.judgment["questions"]["topics"]["accuracy"]["value"] == 1
    assert work.judgment["metrics"]["m"]["false_alarms"]["value"] == 0


def test_undo_skip_and_quit_leave_only_what_was_decided(work):
    work.rows([(f"pick=tech@0.{n}", "sales") for n in (9, 8, 7, 6, 55)])
    work.spec(questions={"team": GOLDEN_TEAM})
    earlier = HEADER + verdict_line(9, "gone", "confirmed", "tech", question="team").rstrip()
    (work.folder / "t.reviews.csv").write_text(earlier)
    result = work.hunch("review", keys="u?" + "2s3uuu" + "bsa1q")
    assert [(v["row_id"], v["verdict"], v["label"]) for v in work.verdicts] == [
        ("9", "confirmed", "tech"),
        ("1", "both_ok", "sales|tech"),
        ("3", "ambiguous", ""),
        ("4", "labeled", "billing"),
    ]
    assert "Saved 3 verdicts" in result.output


def test_one_of_many_options_can_be_typed(work):
    work.rows([("pick=o1", "o2")])
    work.spec(questions={"team": GOLDEN_TEAM | {"criteria": {f"o{n}": None for n in range(30)}}})
    work.hunch("review", keys="/nonsense\n/O29\n")
    assert [v["label"] for v in work.verdicts] == ["o29"]


@pytest.mark.parametrize("options", [3, 12])
def test_an_audit_looks_the_same_whatever_the_model_and_the_key_say(work, options):
    def shown(pick):
        work.rows([(f"text{'.' * 80} pick={pick}", pick)])
        output = work.hunch("review", "--list").output + work.hunch("review", keys="b/o1\n1uq").output
        return [line for line in output.splitlines() if "pick=" not in line]

    work.spec(questions={"team": GOLDEN_TEAM | {"criteria": {f"o{n}": None for n in range(options)}}})
    assert shown("o1") == shown("o2")


def test_a_skipped_audit_counts_as_wrong_until_it_is_answered(work):
    work.rows([("p=0.9", "yes")] * 40)
    work.spec(tests={"urgent": {"min_accuracy": 0.9}})
    assert "2 skipped audits will count as wrong" in work.hunch("review", keys="ysysyyyyq").output
    result, urgent = work.hunch("test"), work.judgment["questions"]["urgent"]
    assert (result.exit_code, "2 skipped audits counted as wrong" in result.output) == (1, True)
    assert (urgent["accuracy"]["value"], urgent["gold"]["from_reviews"]) == (6 / 8, 6)
    assert "2 to review" in work.hunch("review", "--audit", "0", keys="yy").output
    assert work.hunch("test").exit_code == 0


def test_skipping_one_option_of_a_multi_counts_against_the_whole_set(work):
    work.rows([("p=0.9", "a|b")] * 10)
    multi = {"type": "multi", "instructions": "Which?", "criteria": {"a": None, "b": None}, "gold": "gold"}
    work.spec(questions={"topics": multi})
    work.hunch("review", "--audit", "4", keys="yyyy" + "ysyy")
    work.hunch("test")
    values = [each["accuracy"]["value"] for each in work.judgment["questions"].values()]
    assert values == [0.75, 1, 0.75]


def test_a_formula_is_saved_as_text_and_still_matches_its_row(work):
    (work.folder / "rows.csv").write_text("id,body\n=1+1,p=0.9\n2,p=0.9\n")
    work.spec(questions={"urgent": URGENT})
    work.hunch("review", "--reviewer", "@me", keys="yy")
    assert {(v["row_id"], v["reviewer"]) for v in work.verdicts} == {("'=1+1", "'@me"), ("2", "'@me")}
    assert "Nothing to review" in work.hunch("review").output


def test_against_queues_the_rows_where_two_specs_differ(work, engine):
    engine.odds = lambda text, question: 0.1 if "old" in question["instructions"] and "moved" in text else 0.9
    work.rows([("same", "yes"), ("moved", "yes")])
    work.spec()
    work.spec("old", questions={"urgent": GOLDEN_URGENT | {"instructions": "old"}})
    arguments = ("--against", "old/t.yml", "--audit", "0")
    assert "shadow t.urgent, row 2: yes (p 0.90), key yes, against no" in flat(
        work.hunch("review", *arguments, "--list")
    )
    assert not (work.folder / "t.reviews.csv").exists()
    work.hunch("review", *arguments, keys="n")
    assert [(v["kind"], v["verdict"]) for v in work.verdicts] == [("shadow", "against_right")]


def test_a_dbt_model_joins_the_review_file_as_gold(work):
    work.rows([*RIGHT, *WRONG])
    work.spec()
    work.hunch("review", keys="yass")
    model = f"""
        with messages as (from read_csv('{work.folder / "rows.csv"}', all_varchar = true)),
        reviewed as ({{{{ hunch.with_reviews(
            "messages", hunch.read_reviews("{work.folder / "t.reviews.csv"}"), "urgent",
            key="id", state_hash=hunch.state_hash("body")
        ) }}}})
        select id, {{{{ hunch.reviewed_gold("gold") }}}} as gold, review.kind from reviewed
    """
    project = DbtProject.create(work.folder / "dbt", {"models/golden.sql": model})
    run = project.run("run", "--no-populate-cache")
    assert run.exit_code == 0, run.output
    with project.connect() as con:
        assert con.sql("select gold, kind from golden order by id").fetchall() == [
            ("yes", "skipped"),
            ("no", "skipped"),
            ("yes", "disputed"),
            (None, "disputed"),
        ]


@pytest.mark.parametrize("key", ["id", "body"])
def test_an_audit_does_not_speak_for_rows_added_since(work, key):
    def tested():
        return work.hunch("test").exit_code, work.judgment["questions"]["urgent"]["accuracy"]

    work.spec(key=key, questions={"urgent": URGENT}, tests={"urgent": {"min_accuracy": 0.9}})
    work.rows([("p=0.9", "")] * 200)
    work.hunch("review", keys="y" * 30)
    work.rows([("p=0.9", "")] * 215)
    assert tested()[0] == 0
    work.rows([("p=0.9", "")] * 1200)
    code, accuracy = tested()
    assert (code, "missed too many of today's rows" in accuracy["reason"]) == (1, True)
    work.hunch("review", keys="n" * 30)
    assert tested()[1]["value"] < 0.4


def test_a_key_that_redaction_masks_stays_out_of_the_review_file(work):
    (work.folder / "rows.csv").write_text("id,body\nann@example.com,same p=0.9\nbob@example.com,same p=0.9\n")
    work.spec(questions={"urgent": URGENT}, redact=["emails"])
    work.hunch("review", keys="yy")
    assert [each["row_id"][:7] for each in work.verdicts] == ["sha256:"] * 2
    assert "Nothing to review" in work.hunch("review", "--list").output
