import duckdb
import pytest

from hunch_duckdb import columns, judge, load, register
from hunch_duckdb.errors import SpecError
from tests.loopback import MODEL, error
from tests.specs import ANGER, TEAM, URGENT, as_in_sql, spec, write_spec

TOPICS = {
    "type": "multi",
    "instructions": "What is it about?",
    "criteria": {"refund": "Money back", "fund": None},
}


def leaf(*options):
    return {
        "intent": {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(options), "act": 0.7}
    }


@pytest.fixture
def tree(tmp_path):
    folder = tmp_path / "intent-tree"
    write_spec(folder, judgment="top", questions={"team": TEAM})
    for name, options in {"billing": ("refund", "invoice"), "tech": ("crash", "refund")}.items():
        write_spec(
            folder,
            judgment=name,
            source="ref(top)",
            where=f"team == '{name}'",
            chain=True,
            questions=leaf(*options),
        )
    (folder / "all.yml").write_text("judgment: merged\nunion: [billing, tech]\nquestion: intent\n")
    return folder


def one(con, sql):
    return con.sql(f"select {sql}").fetchall()[0][0]


def test_a_folder_is_a_struct_of_judgments_with_chained_p_and_a_union(con, engine, tree):
    assert register(con, tree) == "intent_tree"
    text = "pick=tech@0.8 pick=refund@0.75"
    found = one(con, f"intent_tree('{text}')")
    answer = {"label": "refund", "p": 0.6, "route": "review", "p_yes": None}
    assert list(found) == ["top", "billing", "tech", "merged"]
    assert (found["billing"], found["tech"]) == (None, {"intent": answer})
    assert found["merged"] == {"intent": answer, "_branch": "tech"}
    assert one(con, f"intent_tree_probabilities('{text}').merged.intent") == {
        "refund": 0.75,
        "invoice": 0,
        "crash": 0.25,
    }
    assert as_in_sql(judge(tree, body=text)) == found
    assert one(con, "intent_tree('pick=sales').merged") is None
    assert len(engine.calls) == 3


def test_each_row_of_a_batch_takes_its_own_branch(con, engine, tree):
    register(con, tree)
    texts = [
        "pick=billing pick=invoice",
        None,
        "pick=sales",
        "pick=tech pick=crash",
        "pick=billing pick=refund",
    ]
    found = con.execute("select intent_tree(b).merged.intent.label from unnest(?) v(b)", [texts]).fetchall()
    assert found == [("invoice",), (None,), (None,), ("crash",), ("refund",)]


def test_a_chain_counts_every_hop_and_no_answer_twice(con, engine):
    project = [
        spec(judgment="a", questions={"team": TEAM}),
        spec(judgment="b", source="ref(a)", where="team != 'sales'", chain=True),
        spec(
            judgment="c",
            source="ref(b)",
            where="urgent == 'yes' and team == 'tech'",
            chain=True,
            questions={"anger": ANGER},
        ),
    ]
    register(con, project, name="t")
    found = one(con, "t('pick=tech@0.6 pick=billing@0.3 p=0.9 pick=2')")
    assert found["b"]["urgent"]["p"] == pytest.approx(0.9 * (0.6 + 0.3))
    assert found["b"]["urgent"]["p_yes"] == 0.9
    assert found["c"]["anger"]["p"] == pytest.approx(0.6 * 0.9)


def test_a_chain_on_a_wide_multi_and_on_many_values_is_exact(con, engine):
    topics = TOPICS | {"criteria": {f"t{n}": None for n in range(30)}}
    rule = "'t1' in topics or 't2' in topics or id > 1400"
    project = [
        spec(judgment="a", questions={"topics": topics}),
        spec(judgment="b", source="ref(a)", where=rule, chain=True),
    ]
    register(con, project, name="t")
    found = con.sql(
        "select t('p=0.6', i).b.urgent.p as p, count(*) from range(1500) r(i) group by p order by p"
    )
    assert found.fetchall() == [(pytest.approx(0.6 * (1 - 0.4 * 0.4)), 1401), (0.6, 99)]
    with pytest.raises(SpecError, match="100,000 combinations"):
        load([project[0], project[1] | {"where": "topics != ''"}])


def test_a_row_in_two_branches_is_an_error(con, engine, tree):
    write_spec(
        tree, judgment="tech", source="ref(top)", where="team != 'sales'", questions=leaf("crash", "slow")
    )
    register(con, tree)
    with pytest.raises(duckdb.Error, match='"pick=billing" reaches both billing and tech'):
        one(con, "intent_tree('pick=billing')")


def test_a_failed_upstream_answer_fails_what_depends_on_it_without_asking(con, engine, tree):
    register(con, tree, on_error="null")
    engine.fault = lambda *_: error(422)
    merged = one(con, "intent_tree(b).merged.intent from (values ('x')) v(b)")
    assert (merged["label"], merged["error"]) == (None, "an upstream answer that it depends on failed")
    assert len(engine.calls) == 1


def test_where_leaves_rows_unasked_and_null(con, engine):
    asked = spec(where="amount > 100 and lang in ('en', 'de')")
    assert columns(asked) == ["body", "amount", "lang"]
    register(con, asked)
    values = (
        "('a', '150', 'en'), ('b', '99.5', 'en'), ('c', '', 'en'), ('d', '150', 'fr'), ('e', 'nan', 'de')"
    )
    found = con.sql(f"select t(b, n, l) is not null from (values {values}) v(b, n, l)").fetchall()
    assert found == [(True,), (False,), (False,), (False,), (False,)]
    assert [call.state for call in engine.calls] == ["a"]
    assert judge(asked, body="b", amount=5, lang="en") is None


def test_a_multi_asks_each_option_and_its_flat_column_feeds_rules_and_state(con, engine):
    project = [
        spec(judgment="a", questions={"topics": TOPICS}),
        spec(judgment="b", source="ref(a)", where="'refund' in topics", state=["topics", "body"], chain=True),
        spec(judgment="c", source="ref(a)", where="'fund' in topics"),
    ]
    engine.odds = lambda _, question: 0.2 if "apply: fund" in question["instructions"] else 0.9
    register(con, project, name="t")
    found = one(con, "t('x')")
    assert {name: answer["label"] for name, answer in found["a"].items()} == {
        "topics__refund": "yes",
        "topics__fund": "no",
    }
    assert (found["b"]["urgent"]["p"], found["c"]) == (0.81, None)
    first, second = engine.calls
    assert (
        first.body["questions"]["topics__refund"]["instructions"]
        == "What is it about?\nDoes this apply: refund (Money back)?"
    )
    assert second.state == {"topics": "refund", "body": "x"}


def test_none_adds_an_option(con, engine):
    register(con, spec(questions={"team": TEAM | {"none": "Nothing fits"}}))
    assert one(con, "t('pick=none_of_these').team.label") == "none_of_these"
    assert engine.calls[0].body["questions"]["team"] == TEAM | {
        "criteria": TEAM["criteria"] | {"none_of_these": "Nothing fits"}
    }


def test_an_escalated_answer_stands_only_if_it_clears_act(con, engine):
    second = {"sure p=0.95": None, "better p=0.6": 0.02, "no better p=0.6": 0.3}
    engine.fault = lambda call, reply: (
        reply["answers"]["urgent"].update(noul=second[call.text]) if call.body["model"] != MODEL else None
    )
    register(
        con,
        spec(questions={"urgent": URGENT | {"act": 0.9, "escalate": {"model": "jev-1.16.0"}}, "team": TEAM}),
    )
    found = con.execute("select t(b).urgent from unnest(?) v(b)", [list(second)]).fetchall()
    assert [(a["p_yes"], a["route"], a["engine"]) for (a,) in found] == [
        (0.95, "act", MODEL),
        (0.02, "act", "jev-1.16.0"),
        (0.6, "review", MODEL),
    ]
    assert [list(call.body["questions"]) for call in engine.calls[3:]] == [["urgent"], ["urgent"]]


def test_behind_a_local_engine_the_second_answer_always_stands(engine):
    asked = spec(
        model="local:minilm", questions={"urgent": URGENT | {"act": 1.0, "escalate": {"model": MODEL}}}
    )
    assert judge(load(asked), body="p=0.55")["urgent"] == {
        "margin": 0.1,
        "cached": False,
        "label": "yes",
        "p": 0.55,
        "route": "review",
        "p_yes": 0.55,
        "engine": MODEL,
    }


def test_judgments_share_a_prepared_state_only_when_they_prepare_it_alike(engine, con):
    def asking(name, **changes):
        return spec(judgment=name, questions={name: URGENT | {"instructions": name}}, **changes)

    specs = [
        asking("some", where="n == 1"),
        asking("every"),
        asking("other", where="n == 2"),
        asking("masked", redact=["emails"]),
        asking("cut", clip={"body": 3}),
    ]
    register(con, specs, name="f")
    con.sql("select f(body, n) from (values ('one a@b.org', 1), ('two', 2)) v(body, n)").fetchall()
    sent = sorted((*call.body["questions"], call.state) for call in engine.calls)
    assert sent == [
        ("cut", "one…"),
        ("cut", "two"),
        ("every", "one a@b.org"),
        ("every", "two"),
        ("masked", "one [EMAIL]"),
        ("masked", "two"),
        ("other", "two"),
        ("some", "one a@b.org"),
    ]


def test_a_row_whose_chain_cannot_reach_act_is_not_escalated(engine, con):
    unsure = URGENT | {"act": 0.8, "escalate": {"model": "jev-1.16.0"}}
    below = spec(
        judgment="u", source="ref(t)", where="team == 'billing'", chain=True, questions={"q": unsure}
    )
    register(con, [spec(questions={"team": TEAM}), below], name="f")
    con.sql("select f(b) from unnest(['p=0.6 pick=billing@0.7', 'p=0.6 pick=billing@0.9']) v(b)").fetchall()
    escalated = [call.text for call in engine.calls if call.body["model"] == "jev-1.16.0"]
    assert escalated == ["p=0.6 pick=billing@0.9"]
