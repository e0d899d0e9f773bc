import json
from pathlib import Path

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hunch_duckdb import spec_yaml
from hunch_duckdb.pipeline.checks import load_project

AWKWARD = [
    "yes",
    "no",
    "on",
    "1.0",
    "1.50",
    "null",
    "~",
    "true",
    "007",
    "1e3",
    "1e-3",
    "<<",
    "=",
    "2027-01-02",
]
AWKWARD += [
    "a: b",
    "- a",
    "# a",
    " a ",
    "a\n",
    "\ta",
    "a\r\nb",
    "\x85",
    "\u2028",
    "\ufeff",
    "long words " * 30,
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=12) | st.text(" \n\t'\"\\:#a", max_size=130)
words = texts.filter(lambda text: text.strip() and "|" not in text)
scalars = texts | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner | st.none(), max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
options = st.lists(words, min_size=2, max_size=3, unique_by=lambda text: text.strip().casefold())


@settings(max_examples=100)
@given(
    st.dictionaries(texts, values, min_size=1, max_size=2),
    options,
    values,
    st.floats(0, 1, exclude_min=True),
    words,
)
def test_a_spec_loads_back_from_its_yaml_as_the_same_spec(instructions, names, described, act, column):
    asked = {"instructions": instructions, "act": act}
    spec = {
        "judgment": "t",
        "state": (column,),
        "source": Path("rows.csv"),
        "questions": {
            "yes": {"type": "noul", **asked, "criteria": {True: described}},
            "on": {"type": "choice", **asked, "criteria": dict.fromkeys(names, described)},
            "1.0": {"type": "score", **asked, "criteria": [*names, described]},
        },
        "examples": [{"row": {column: described}, "expect": {"on": names[0], "yes": True}}],
    }

    def loaded(texts=None):
        project = load_project("t.yml", texts=texts) if texts else load_project(spec)
        return json.dumps(project.last.spec.model_dump(mode="json"))

    assert loaded({Path("t.yml"): spec_yaml(spec).encode()}) == loaded()


def test_other_yaml_readers_see_the_same_text():
    spec = {"criteria": {text: text for text in AWKWARD}}
    assert yaml.safe_load(spec_yaml(spec)) == spec
