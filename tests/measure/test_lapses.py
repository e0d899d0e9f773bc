"""A verdict is about its row, whatever the spec shows of it."""

import json
import re

import pytest

from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.measure.evaluation import resolve_gold
from hunch_duckdb.measure.judging import judge_dataset
from hunch_duckdb.pipeline.loading import load
from tests.measure.helpers import GOLDEN_URGENT, HEADER, flat, state_hash, verdict_line
from tests.specs import URGENT

ACCURATE = {"tests": {"urgent": {"min_accuracy": 0.9}}}
TEXT = "p=0.9 from ann@example.com about Falcon and much else"
PEER_HEADER = HEADER.replace(",kind", "")


def outcome(work, *arguments):
    result = work.hunch("test", *arguments)
    gold = work.judgment["questions"]["urgent"]["gold"]
    return result.exit_code, gold["from_reviews"], gold["lapsed"]


def overrule(work, **spec):
    """The key agrees with the model on ten rows, and a reviewer finds them all wrong."""
    work.rows([(TEXT, "yes", f"title {n}") for n in range(10)], ("body", "gold", "title"))
    work.spec(**ACCURATE | spec)
    work.hunch("review", keys="n" * 10)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"redact": ["emails"], "state": ["body"], "clip": {"body": 50}}),
        ({"redact": ["emails", "Falcon"]}, {"redact": ["Fal"]}),
        ({"redact": ["emails"], "clip": {"body": -56}}, {}),
        ({"state": ["title", "body"], "clip": {"body": 12}}, {"state": "body"}),
        ({"key": None}, {"key": None, "state": ["title", "body"]}),
    ],
)
def test_verdicts_survive_a_change_in_what_is_shown(work, before, after):
    overrule(work, **before)
    assert not re.search("ann|Falcon|about", (work.folder / "t.reviews.csv").read_text())
    work.spec(**ACCURATE | after)
    assert outcome(work) == (1, 10, 0)
    assert "Nothing to review" in work.hunch("review", "--list").output


def test_the_file_holds_no_hash_with_which_to_guess_redacted_text(work):
    overrule(work, redact=["emails"])
    [first] = [each for each in work.verdicts if each["row_id"] == "1"]
    assert first["state_hash"] == state_hash(f"{TEXT} (row 1)".replace("ann@example.com", "[EMAIL]"))
    assert json.loads(first["shown"]) == {"body": [61, [0, 11], "[EMAIL]", [26, 61]]}


@pytest.mark.parametrize(
    ("header", "seen", "after"),
    [
        (HEADER, lambda text: text, {"redact": ["emails", "Falcon"], "clip": {"body": 40}}),
        (PEER_HEADER, lambda text: text, {"state": ["title", "body"]}),
        (HEADER, lambda text: {"body": text.replace("ann@example.com", "[EMAIL]")}, {}),
    ],
)
def test_older_files_are_recognised_under_the_likely_earlier_specs(work, header, seen, after):
    work.rows([(TEXT, "yes", "a title")] * 10, ("body", "gold", "title"))
    lines = (verdict_line(n, seen(f"{TEXT} (row {n})"), "labeled", "no") for n in range(1, 11))
    (work.folder / "t.reviews.csv").write_text(header + "".join(lines))
    path = work.spec(**ACCURATE | after)
    assert outcome(work) == (1, 10, 0)
    pipeline = load(path)
    [feed] = open_datasets(pipeline)
    gold = resolve_gold(pipeline.project.last, judge_dataset(feed, pipeline.new_run()))
    assert gold["urgent"]["label"].to_pylist() == ["no"] * 10


def test_verdicts_on_changed_text_lapse_aloud_and_cannot_turn_a_failure_into_a_pass(work):
    overrule(work, redact=["emails"])
    work.rows([(TEXT.replace("much", "MUCH"), "yes")] * 9)
    assert outcome(work) == (1, 0, 9)
    shown = flat(work.hunch("test"))
    assert "min_accuracy is met only because 9 verdicts lapsed" in shown
    assert "1 verdict matched none of these rows" in shown
    assert "9 to review: 9 lapsed" in work.hunch("review", "--audit", "0", keys="y" * 9).output
    assert outcome(work) == (0, 9, 0)


def test_a_lapse_that_changes_no_outcome_is_only_counted(work):
    work.rows([("p=0.9", "yes")] * 3)
    work.spec(**ACCURATE)
    (work.folder / "t.reviews.csv").write_text(HEADER + verdict_line(1, "other", "confirmed", "yes"))
    assert outcome(work) == (0, 0, 1)


def test_a_wholly_masked_text_does_not_lend_its_verdict_to_others_of_its_length(work):
    (work.folder / "rows.csv").write_text("id,body\n1,a@example.com\n2,p=0.9 thirteen\n3,p=0.9 13 long\n")
    work.spec(questions={"urgent": URGENT}, redact=["emails"])
    work.hunch("review", keys="yyy")
    kept = [
        line for line in (work.folder / "t.reviews.csv").read_text().splitlines() if ",3," not in line[:9]
    ]
    (work.folder / "t.reviews.csv").write_text("\n".join(kept))
    work.spec(questions={"urgent": URGENT})
    assert outcome(work) == (0, 2, 0)


def test_a_unions_verdicts_survive_a_change_in_a_branch(work):
    work.rows([(TEXT, "yes")] * 2)
    work.spec("p", source="../rows.csv", where="id == 1")
    work.spec("p", source="../rows.csv", where="id == 2", judgment="v")
    union = "judgment: u\nunion: [t, v]\nquestion: urgent\n"
    (work.folder / "p/u.yml").write_text(union)
    work.hunch("review", "--node", "u", path="p", keys="nn")
    work.spec("p", source="../rows.csv", where="id == 2", judgment="v", redact=["emails"])
    assert "urgent (yes/no, 2 rows with gold, 2 from reviews)" in work.hunch("test", path="p").output


@pytest.mark.parametrize(("question", "file"), [("urgent", "t"), ("renamed", "t"), ("urgent", "renamed")])
def test_lapsed_verdicts_cannot_hide_a_regression(work, engine, question, file):
    engine.odds = lambda text, question: 0.1 if question["instructions"] == "old" else 0.9
    work.rows([("text", "yes")] * 8)
    work.spec()
    work.spec("old", questions={"urgent": GOLDEN_URGENT | {"instructions": "old"}})
    lines = (verdict_line(n, "earlier text", "labeled", "no", question=question) for n in range(1, 9))
    (work.folder / f"{file}.reviews.csv").write_text(HEADER + "".join(lines))
    result = work.hunch("diff", "--against", "old/t.yml", "--fail-on-regression")
    assert (result.exit_code, "8 verdicts lapsed" in flat(result)) == (1, True)


def test_an_audit_of_a_whole_small_source_does_not_speak_for_a_large_one(work):
    work.spec(questions={"urgent": URGENT}, **ACCURATE)
    work.rows([("p=0.9", "")] * 12)
    work.hunch("review", keys="y" * 12)
    assert work.hunch("test").exit_code == 0
    work.rows([("p=0.9", "")] * 400)
    assert "missed too many of today's rows" in flat(work.hunch("test"))
    work.hunch("review", "--limit", "1", keys="y")
    assert work.hunch("test").exit_code == 1
    work.hunch("review", keys="y" * 30)
    assert work.hunch("test").exit_code == 0


def edit(file, pattern, replacement):
    file.write_text(re.sub(pattern, replacement, file.read_text(), flags=re.MULTILINE))


def test_renaming_a_question_cannot_clear_its_failure(work):
    overrule(work)
    work.spec(questions={"pressing": GOLDEN_URGENT}, tests={"pressing": {"min_accuracy": 0.9}})
    result = work.hunch("test")
    assert (result.exit_code, flat(result).count("10 verdicts on 'urgent' that no spec reads")) == (1, 1)
    work.hunch("review", "--limit", "1", keys="y")
    assert "met only because 9 verdicts lapsed" in flat(work.hunch("test", "--source", "rows.csv"))
    edit(work.folder / "t.reviews.csv", "^urgent", "pressing")
    assert "no spec reads" not in flat(work.hunch("test"))
    assert work.judgment["questions"]["pressing"]["gold"]["from_reviews"] == 10


@pytest.mark.parametrize("question", ["urgent", "pressing"])
def test_renaming_a_judgment_cannot_clear_its_failure(work, question):
    overrule(work)
    work.spec(questions={question: GOLDEN_URGENT}, tests={question: {"min_accuracy": 0.9}}, redact=["emails"])
    edit(work.folder / "t.yml", r"(judgment\W+)t\b", r"\1renamed")
    result = work.hunch("test")
    assert (result.exit_code, "rename the file to renamed.reviews.csv" in flat(result)) == (1, True)
    (work.folder / "t.reviews.csv").unlink()
    assert work.hunch("test").exit_code == 0


def test_a_removed_question_leaves_alone_one_that_was_reviewed_beside_it(work):
    work.rows([("p=0.9", "yes")] * 3)
    work.spec(**ACCURATE)
    lines = [verdict_line(1, "p=0.9 (row 1)", "confirmed", "yes")]
    lines += [verdict_line(n, f"p=0.9 (row {n})", "labeled", "no", question="gone") for n in (2, 3)]
    (work.folder / "t.reviews.csv").write_text(HEADER + "".join(lines))
    result = work.hunch("test")
    assert (result.exit_code, "2 verdicts on 'gone'" in flat(result)) == (0, True)


@pytest.mark.parametrize("shared", [{}, {"reviews": "t.reviews.csv", "questions": {"other": GOLDEN_URGENT}}])
def test_verdicts_that_another_spec_reads_are_not_orphans(work, shared):
    overrule(work)
    path = work.spec(judgment="u", **shared)
    assert not re.search("no spec reads|lapsed", flat(work.hunch("test", path=path.name)))


@pytest.mark.parametrize("after", [{"redact": ["Falcon"]}, {"clip": {"body": 20}}])
def test_a_new_key_and_new_text_together_cannot_clear_a_failure(work, after):
    overrule(work, redact=["emails"])
    work.spec(**ACCURATE, key="title", **after)
    assert outcome(work) == (1, 0, 10)


def test_keys_that_lost_their_leading_zeros_still_lapse(work):
    (work.folder / "rows.csv").write_text("id,body,gold\n00,p=0.9 a,yes\n01,p=0.9 b,yes\n")
    work.spec(**ACCURATE)
    lines = (verdict_line(n, "earlier text", "labeled", "no") for n in (0, 1))
    (work.folder / "t.reviews.csv").write_text(HEADER + "".join(lines))
    assert outcome(work) == (1, 0, 2)


@pytest.mark.parametrize("added", [[("p=0.9", "yes")] * 200, [("p=0.9", "no")]])
def test_new_rows_cannot_clear_a_failed_audit(work, added):
    audited = [("p=0.9", "yes")] * 200
    work.spec(**ACCURATE)
    work.rows(audited)
    work.hunch("review", keys="n" * 12 + "q")
    work.rows(audited + added)
    result = work.hunch("test")
    assert (result.exit_code, "the last audit puts it at 0" in flat(result)) == (1, True)
    work.hunch("review", "--audit", "200", keys="y" * 200)
    assert work.hunch("test").exit_code == 0
