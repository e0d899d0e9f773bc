import json
from importlib.resources import files

import pydantic
import pytest

from hunch_duckdb import load
from hunch_duckdb.errors import SpecError
from hunch_duckdb.spec.schema import json_schema
from tests.specs import ANGER, TEAM, URGENT, spec, write_spec

HEAD = "judgment: t\nstate: body\n"
QUESTION = "questions:\n  q: {type: noul, instructions: Is it urgent?}\n"


def load_text(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "t.yml").write_bytes(text.encode(encoding))
    return load(path).project.last


def test_every_problem_is_reported_at_once_with_its_line_and_fix(tmp_path):
    text = """\
judgment: t
model: jev-latest
state: body
redact: [secret]
questions:
  broken: {type: nool, instructions: Why}
  team:
    type: choice
    instructions: Which
    criteria: {a: , b: }
    act: 90
tests:
  broken: {min_auroc: 0.5}
  team: {min_acuracy: 0.9}
  taem: {min_accuracy: 0.9}
test: {}
redact: [secret]
"""
    with pytest.raises(SpecError) as failure:
        load_text(tmp_path, text)
    expected = [
        (2, "alias that moves"),
        (6, "expected 'noul', 'choice', 'score' or 'multi', not 'nool'"),
        (11, "above 0 and at most 1"),
        (14, "Did you mean 'min_accuracy'?"),
        (15, "Did you mean 'team'?"),
        (16, "Did you mean 'tests'?"),
        (17, "repeated (also on line 4)"),
    ]
    problems = [
        problem for problem in failure.value.problems if "did you mean 'secrets'" not in problem.message
    ]
    assert len(problems) == len(expected) == len(failure.value.problems) - 1
    for problem, (line, words) in zip(problems, expected, strict=True):
        assert (problem.file, problem.line) == (str(tmp_path / "t.yml"), line)
        assert words in problem.message


def test_yaml_words_and_numbers_stay_as_typed(tmp_path):
    text = """\
questions:
  q: {type: choice, instructions: no, criteria: {yes: on, 1.0: 1.50, 007: , true: 2027-01-02}}
  r: {type: noul, instructions: Why, criteria: {true: off}, act: {yes: 0.9, no: 1}}
examples: [{row: {body: 00123.10}, expect: {r: no}}]
"""
    judgment = load_text(tmp_path, HEAD + text)
    criteria = {"yes": "on", "1.0": "1.50", "007": None, "true": "2027-01-02"}
    assert judgment.questions["q"].prompt.wire == {
        "type": "choice",
        "instructions": "no",
        "criteria": criteria,
    }
    assert judgment.questions["r"].act == (0.9, 1.0)
    assert judgment.spec.examples[0].row == {"body": "00123.10"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_loads(tmp_path, encoding):
    assert list(load_text(tmp_path, (HEAD + QUESTION).replace("\n", "\r\n"), encoding).questions) == ["q"]


def test_anchors_and_merges_work(tmp_path):
    text = (
        "questions:\n  a: &shared {type: noul, instructions: Why, act: 0.9}\n  b: {<<: *shared, act: 0.5}\n"
    )
    assert [ask.act for ask in load_text(tmp_path, HEAD + text).questions.values()] == [
        (0.9, 0.9),
        (0.5, 0.5),
    ]


BOMB = "a0: &a0 [xxxxxxxxxx]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a spec is a YAML map"),
        (HEAD + "\tquestions:", "t.yml:3: not valid YAML"),
        (HEAD + "description: Is it: urgent?", "put quotes around"),
        (HEAD + "description: !!python/name:os.getcwd ''", "not valid YAML"),
        (HEAD + "description: &loop [*loop]", "too deeply nested"),
        (HEAD + "description: " + "[" * 100_000, "not valid YAML"),
        (HEAD + BOMB, "too large"),
        (HEAD + "#" * 1_000_000, "at most 1,000,000 bytes"),
        (HEAD + "description: café", "Save it as UTF-8"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_file_that_is_not_a_spec_is_refused(tmp_path, text, message):
    with pytest.raises(SpecError, match=message):
        load_text(tmp_path, text, "cp1252")


def asking(**question):
    return {"questions": {"q": question}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "openrouter:~vendor/model"}, "alias that moves"),
        ({"model": "minilm"}, "Did you mean 'local:minilm'"),
        ({"view": "steps"}, "view: expected 'turns', 'runs' or 'commands'"),
        ({"on_change": "never"}, "new_rows_only"),
        ({"source": "ref(other)"}, "Load the folder"),
        ({"source": "ref(t)"}, "in a circle"),
        ({"state": []}, "state: is missing"),
        ({"clip": {"bdy": 5}}, "Did you mean 'body'"),
        ({"redact": ["secrets, emails"]}, r"as a list: \[secrets, emails\]"),
        ({"redact": ["(?<=x)y"]}, "redact.0"),
        ({"chain": True}, r"needs `source: ref"),
        ({"where": "__import__('os')"}, "is not allowed"),
        ({"where": "lang = 'en'"}, "cannot be read"),
        ({"weights": {"by": "g", "population": {"a": 0.2, "b": 0.2}}}, "add up to 1"),
        ({"questions": {"a": URGENT, "A_p": URGENT}}, "both make the column"),
        (asking(**TEAM | {"criteria": ["a", "b"]}), "needs a map"),
        (asking(**TEAM | {"criteria": {"a": None}}), "2 to 255 options, not 1"),
        (asking(**TEAM | {"criteria": {"a": None, "A ": None}}), "repeats an option"),
        (asking(**TEAM | {"act": {"yes": 0.5, "no": 0.5}}), "only a yes/no question has two sides"),
        (asking(**ANGER | {"criteria": ["only"]}), "2 to 10 levels"),
        (asking(**URGENT | {"criteria": {"yes": "x"}}), "describes its sides"),
        (asking(**URGENT | {"escalate": {"model": "jev-1.14.0"}}), "Add an `act`"),
        ({"tests": {"urgent": {"min_recall": 0.9}}}, "Give the question an `act`"),
        ({"tests": {"urgent": {"max_rate": 0.9}}}, "a metric takes"),
        ({"tests": {"urgent": {"min_accuracy": None}}}, "has no value"),
        ({"metrics": {"m": {"rule": "urgent == 'Yes'"}}}, "urgent is never 'Yes'"),
        (
            {"examples": [{"row": {}, "expect": {"urgent": "maybe"}}]},
            "(?s)lacks body.*'maybe' is not an answer",
        ),
        (
            {"exposures": [{"name": "app", "uses": {"urgent": ["high"]}}]},
            "app relies on a label that is gone",
        ),
    ],
)
def test_a_mistake_is_named_with_its_fix(change, message):
    with pytest.raises(SpecError, match=message):
        load(spec(**change))


def test_a_folder_reports_the_problems_of_every_file(tmp_path):
    write_spec(tmp_path, judgment="a", keey="id")
    (tmp_path / "b.yaml").write_text("[")
    with pytest.raises(SpecError, match=r"(?s)a.yml:\d+: keey.*b.yaml:\d: not valid"):
        load(tmp_path)


def test_a_spec_is_frozen_and_apart_from_the_dict_it_came_from():
    data = spec(questions={"team": TEAM | {"criteria": {"a": None, "b": None}}}, on_change="reask")
    judgment = load(data).project.last
    data["questions"]["team"]["criteria"]["c"] = None
    assert judgment.questions["team"].labels == ("a", "b")
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        judgment.spec.model = "other"


def test_the_shipped_schema_is_current():
    """Renew it with `hunch lint --schema > hunch_duckdb/spec.schema.json`."""
    assert (
        json.loads((files("hunch_duckdb") / "spec.schema.json").read_text(encoding="utf-8")) == json_schema()
    )
