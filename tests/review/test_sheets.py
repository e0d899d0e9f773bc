"""`hunch review --export` and `--import`."""

import csv
import getpass
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import duckdb
import pytest

from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.sources.workbook import open_sheets, sheet_rows
from tests.measure.helpers import GOLDEN_URGENT, flat
from tests.programs import needs
from tests.specs import ANGER, TEAM, URGENT

TOPICS = {"type": "multi", "instructions": "Which?", "criteria": {"top_up": "Adding money", "card": None}}
INTENT = TEAM | {"criteria": {"top_up": None, "card": None}}


def exported(work, *arguments, name="q.csv"):
    Path(name).unlink(missing_ok=True)
    result = work.hunch("review", "--export", name, *arguments)
    assert result.exit_code == 0, result.output
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def imported(work, rows, *arguments, encoding="utf-8", delimiter=","):
    with Path("back.csv").open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return work.hunch("review", "--import", "back.csv", *arguments)


def answered(rows, *cells, column="urgent"):
    return [row | {column: cell} for row, cell in zip(rows, [*cells, *[""] * len(rows)], strict=False)]


def labels(work):
    return {(each["qid"], each["row_id"]): each["label"] or each["verdict"] for each in work.verdicts}


def test_an_export_is_the_same_whatever_the_model_says_and_holds_nothing_redacted(work, engine, store_path):
    def export(p):
        shutil.rmtree(store_path.parent, ignore_errors=True)
        engine.odds = lambda text, question: p if "1" in text else 1 - p
        return exported(work)

    Path("rows.csv").write_text(
        "id,body\n" + "".join(f"u{n}@example.com,=A{n % 12} a@b.org\n" for n in range(13))
    )
    work.spec(questions={"urgent": URGENT}, redact=["emails"])
    rows = export(0.9)
    assert rows == export(0.2)
    assert (list(rows[0]), len(rows)) == (["id", "body", "urgent", "hunch_ref"], 12)
    assert {(row["body"][:3], row["urgent"]) for row in rows} == {("'=A", "")}
    assert "@" not in Path("q.csv").read_text(encoding="utf-8")
    assert "may hold someone's answers" in work.hunch("review", "--export", "q.csv").stderr
    # The copy was drawn too, so it is an audit of its own.
    assert "13 random audits" in imported(work, answered(rows, *["yes"] * 12)).output


def test_a_sheet_comes_back_however_it_was_saved_and_only_once(work):
    Path("rows.csv").write_text('id,body\n001,"café\nlater"\n002,007\n003,7\n', encoding="utf-8")
    work.spec(questions={"urgent": URGENT, "intent": INTENT, "anger": ANGER, "topics": TOPICS})
    cells = {
        "001": ("TRUE", "Top up", "2", "Top up, card"),
        "002": (" n", "card|top-up", "annoyed", "(none)"),
        "003": ("(ambiguous)", "", "Needs context", "card"),
    }
    rows = [
        {
            "Notes": "a; b",
            "hunch_ref": row["hunch_ref"],
            "id": int(row["id"]),
            "body": row["body"].lstrip("0"),
        }
        | dict(zip(["Urgent ", "INTENT", "anger", "topics"], cells[row["id"]], strict=True))
        for row in reversed(exported(work))
    ]
    assert "Saved 14 verdicts" in imported(work, rows, encoding="cp1252", delimiter=";").output
    found = labels(work)
    questions = ["urgent", "intent", "anger", "topics__top_up", "topics__card"]
    assert [[found[question, row] for question in questions] for row in cells] == [
        ["yes", "top_up", "2:Furious", "yes", "yes"],
        ["no", "card|top_up", "1:Annoyed", "no", "no"],
        ["ambiguous", "skipped", "needs_context", "no", "yes"],
    ]
    saved = work.verdicts
    assert "Nothing new" in imported(work, rows, encoding="utf-16", delimiter="\t").output
    assert work.verdicts == saved


def test_every_unreadable_cell_is_reported_and_nothing_is_saved(work):
    work.rows([("text", "")] * 6)
    work.spec(questions={"intent": INTENT}, redact=["Falcon"])
    rows = answered(exported(work), "crad", "Falcon", "card", "card", "card", "card", column="intent")
    rows[2]["hunch_ref"] = ""
    rows[3]["body"] = rows[4]["body"]
    result = imported(work, [*rows, rows[5] | {"intent": "top_up"}])
    assert (result.exit_code, Path("t.reviews.csv").exists(), "Falcon" in result.output) == (1, False, False)
    assert "row 2, intent: 'crad' is not an answer. Did you mean 'card'?" in result.stderr
    places = ["2, intent", "3, intent", "4, hunch_ref", "5, hunch_ref", "8, intent"]
    assert re.findall(r"row (\d, \w+):", result.stderr) == places


def test_an_answer_is_not_given_to_a_text_or_question_that_changed(work):
    work.rows([("one", ""), ("two", "")])
    work.spec(questions={"urgent": URGENT, "intent": INTENT})
    rows = [row | {"urgent": "yes", "intent": "card"} for row in exported(work)]
    work.rows([("one", ""), ("changed", "")])
    work.spec(questions={"urgent": URGENT | {"instructions": "Can it wait?"}, "intent": INTENT})
    result = imported(work, rows)
    assert labels(work) == {("intent", "1"): "card"}
    assert "the text has changed" in result.stderr
    assert "the question urgent is not the one that was exported" in result.stderr


@pytest.mark.parametrize(
    ("how", "accuracy"), [("blank", "75.0%"), ("deleted", "75.0%"), ("unfinished", "100.0%")]
)
def test_only_the_blank_audit_rows_at_the_end_of_an_unfinished_sheet_are_left_out(work, how, accuracy):
    work.rows([("p=0.9", "yes")] * 100)
    work.spec()
    rows = exported(work, "--audit", "40")
    rows = answered(rows, *(["yes"] * 15 if how == "unfinished" else ["yes", "yes", "yes", ""] * 10))
    kept = [row for row in rows if row["urgent"] or how != "deleted"]
    assert f"urgent: accuracy {accuracy}" in imported(work, sorted(kept, key=lambda row: row["id"])).output


def test_an_audit_imported_late_does_not_speak_for_rows_added_since(work):
    work.rows([("p=0.9", "")] * 20)
    work.spec(questions={"urgent": URGENT})
    rows = answered(exported(work), *["yes"] * 20)
    work.rows([("p=0.9", "")] * 100)
    assert "missed too many of today's rows" in flat(imported(work, rows))


def test_an_import_keeps_to_the_exports_sample_and_limit(work, engine):
    work.rows([("p=0.9", "")] * 100)
    work.spec(questions={"urgent": URGENT})
    rows = exported(work, "--sample", "20", "--limit", "8")
    imported(work, answered(rows, *["yes"] * 8))
    assert [(each["kind"], each["drawn_from"]) for each in work.verdicts] == [("audit", "100")] * 8
    assert len(engine.calls) == 20


@pytest.mark.parametrize("options", [("--sample", "20"), ("--target", "dev")])
def test_a_sample_is_found_again_after_the_source_has_grown(work, engine, options):
    work.rows([("p=0.9", "")] * 100)
    work.spec(questions={"urgent": URGENT}, targets={"dev": {"sample": 20}})
    rows = answered(exported(work, *options), *["yes"] * 20)
    work.rows([("p=0.9", "")] * 200)
    assert "Saved 20 verdicts" in imported(work, rows, *options).output
    assert len(engine.calls) < 60


def test_no_formula_appears_whichever_separator_a_spreadsheet_expects(work):
    texts = ["a;=1+1;b", "a\t=1+1", "a\n=1+1", 'a; "+SUM(1)', "a; b\n- milk\n- tea"]
    with Path("rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "body"), *enumerate(texts)])
    work.spec(questions={"urgent": URGENT})
    rows = exported(work)
    assert texts[-1] in [row["body"] for row in rows]
    saved = Path("q.csv").read_text(encoding="utf-8")
    assert not [cell for cell in re.split("[,;\t\n]", saved) if cell.lstrip(' "').startswith(("=", "+"))]
    assert '"a;\'=1+1;b"' in saved
    assert "Saved 5 verdicts" in imported(work, answered(rows, *["yes"] * 5)).output


def test_a_question_called_reviewer_does_not_name_the_reviewer(work):
    work.rows([("text", "")])
    work.spec(questions={"reviewer": URGENT, "intent": INTENT})
    imported(work, [exported(work)[0] | {"reviewer": "yes", "intent": "card"}], "--reviewer", "ann")
    assert [each["reviewer"] for each in work.verdicts] == ["ann", "ann"]


def test_reviewers_who_accept_the_same_two_labels_agree_in_any_order(work):
    work.rows([("pick=card", "top_up")])
    work.spec(questions={"intent": INTENT | {"gold": "gold"}})
    rows = answered(exported(work), "card|top_up", column="intent")
    work.hunch("review", "--reviewer", "ann", keys="b")
    assert work.verdicts[0]["label"] == "top_up|card"
    assert "agree on 1 of 1" in flat(imported(work, rows, "--reviewer", "bo"))


def test_reviewers_are_compared_and_their_disagreements_are_queued_until_settled(work):
    work.rows([("p=0.9", "yes")] * 4)
    work.spec(questions={"urgent": GOLDEN_URGENT})
    rows = exported(work)
    first, second = answered(rows, *["yes"] * 4), answered(rows, "no", "no", "yes", "yes")
    imported(work, first)
    assert f"saved under the name {getpass.getuser()}" in imported(work, second).stderr
    shown = flat(imported(work, second, "--reviewer", "bo"))
    assert "agree on 2 of 4 shared answers (50.0%). 2 disagreements queued" in shown

    work.spec(questions={"urgent": GOLDEN_URGENT}, state=["body"])
    shown = work.hunch("review", "--reviewer", "cy", keys="yq").output
    assert ("2 to review: 2 contested" in shown, "no <- bo" in shown, "model" in shown) == (
        True,
        True,
        False,
    )
    settling = answered(exported(work), "no")
    assert "accuracy 75.0%" in imported(work, settling, "--reviewer", "bo").output
    assert "Nothing new" in imported(work, settling, "--reviewer", "bo").output
    assert "Nothing to review" in work.hunch("review").output

    macros = Macros()
    reviews = macros.render("read_reviews", "t.reviews.csv")
    with duckdb.connect() as con:
        assert macros.rows(con, "reviewer_agreement", reviews)[0]["value"] == 0.5
        joined = macros.rows(con, "with_reviews", "range(1, 5)", reviews, "urgent", key="range")
    found = sorted((row["review"]["label"], row["review"]["kind"]) for row in joined)
    assert found == [("no", "audit"), *[("yes", "audit")] * 3]


def test_two_reviewers_who_still_disagree_in_one_sheet_settle_nothing(work):
    def disagree(row):
        return [row | {"urgent": "yes", "reviewer": "ann"}, row | {"urgent": "no", "reviewer": "bo"}]

    work.rows([("p=0.9", "")])
    work.spec(questions={"urgent": URGENT})
    for _ in range(2):
        rows = disagree(*exported(work))
        assert "1 disagreement queued" in imported(work, rows).output
    assert "Nothing new" in imported(work, rows).output


def test_each_judgment_gets_a_sheet_of_its_own(work):
    work.rows([("p=0.9", "")])
    work.spec("p", source="../rows.csv", questions={"urgent": URGENT})
    work.spec("p", judgment="u", source="ref(t)", where="urgent == 'yes'", questions={"intent": INTENT})
    assert "Add --node with one of: t, u" in work.hunch("review", "--export", "q.csv", path="p").stderr


def test_the_workbook_survives_a_save_in_libreoffice(work, tmp_path):
    office = needs("soffice")
    texts = {"001": "=1+1", "002": "<r>two\nlines</r> é", "003": "long " * 7000}
    with Path("rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "body"), *texts.items()])
    work.spec(questions={"intent": INTENT, "topics": TOPICS})
    work.hunch("review", "--export", "q.xlsx")

    with zipfile.ZipFile("q.xlsx") as empty, zipfile.ZipFile("filled.xlsx", "w") as filled:
        typed = rb'\1 t="inlineStr"><is><t>Top up</t></is></c>'
        for name in empty.namelist():
            data = empty.read(name)
            filled.writestr(
                name, re.sub(rb'(<c r="C\d" s="\d+")/>', typed, data) if "sheet1" in name else data
            )
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    saving = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", "saved", "filled.xlsx"]
    subprocess.run(saving, check=True, capture_output=True, timeout=300)

    with zipfile.ZipFile("saved/filled.xlsx") as saved:
        sheet = saved.read("xl/worksheets/sheet1.xml").decode()
        assert (sheet.count('type="list"'), re.search("<f[ >]", sheet)) == (2, None)
        assert saved.read("xl/workbook.xml").count(b"<sheet ") == 2
        assert b'wrapText="true"' in saved.read("xl/styles.xml")
    review, questions = (
        [cells for _, cells in sheet_rows(s)] for s in open_sheets(Path("saved/filled.xlsx"))
    )
    shown = {cells[0]: cells[1] for cells in review[1:]}
    assert shown.pop("003").endswith("The model saw the rest too.]")
    assert shown.items() < texts.items()
    assert ["top_up", "Adding money"] in questions
    work.hunch("review", "--import", "saved/filled.xlsx")
    assert labels(work) == {("intent", row): "top_up" for row in texts}
