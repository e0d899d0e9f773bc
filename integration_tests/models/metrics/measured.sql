-- Every macro beside a value worked out on paper from the ten tickets.
{% set answers = ref("answers") %}
{% set urgent = {"answer": "urgent", "gold": "gold_urgent"} %}
{% set topic = {"answer": "topic", "gold": "gold_topic"} %}
{% set tags = {"urgent": "urgent", "billing": "billing"} %}
{% set reviews = {"review": "review", "kind": "review_kind"} %}
{% set verdict = "struct_pack(label := review, kind := review_kind, verdict := if(review is null, null, 'labeled'))" %}

{% for name, query, actual, expected in [
    ("accuracy", hunch.accuracy(answers, **urgent), "value", "6 / 8"),
    ("accuracy by team", hunch.accuracy(answers, group_by_columns=["team"], **urgent), "max(value) filter (team = 'a')", "3 / 5"),
    ("weighted accuracy", hunch.accuracy(answers, weight="id", **urgent), "value", "(36 - 3 - 5) / 36"),
    ("population weights", hunch.accuracy(answers, weight=hunch.population_weight("team", {"a": 0.2, "b": 0.8}), **urgent),
        "value", "(3 * 0.2 + 3 * 0.8) / (5 * 0.2 + 3 * 0.8)"),
    ("choice accuracy", hunch.accuracy(answers, labels=["billing", "login"], **topic), "value", "6 / 8"),
    ("whole set", hunch.accuracy(answers, tags, "gold_tags"), "value", "5 / 8"),
    ("one option", hunch.accuracy(answers, "urgent", hunch.option_gold("gold_tags", "urgent", tags | list)), "value", "6 / 8"),
    ("auroc", hunch.auroc(answers, **urgent), "value", "(4 + 3.5 + 3 + 2.5) / 16"),
    ("roc_curve", hunch.roc_curve(answers, **urgent), "max(true_positive_rate) filter (false_positive_rate = 0.25)", "3 / 4"),
    ("calibration_error", hunch.calibration_error(answers, **urgent), "value", "(0.05 + 0.7 + 0.4 + 0.4 + 0.15 + 0.05) / 8"),
    ("reliability", hunch.reliability(answers, **urgent), "max(observed) filter (bin_low = 0.8)", "1 / 2"),
    ("brier", hunch.brier(answers, **urgent), "value", "(2 * 0.05 ^ 2 + 2 * 0.15 ^ 2 + 0.85 ^ 2 + 0.4 ^ 2 + 0.7 ^ 2 + 0.3 ^ 2) / 8"),
    ("act_accuracy", hunch.act_accuracy(answers, **urgent), "value", "4 / 5"),
    ("recall", hunch.recall(answers, act=0.65, **urgent), "value", "3 / 4"),
    ("dial", hunch.dial(answers, **urgent), "max(error_rate) filter (threshold = 0.8 and side = 'yes')", "1 / 3"),
    ("act_advice", hunch.act_advice(answers, threshold=0.2, **urgent), "act", "0.6"),
    ("confusion", hunch.confusion(answers, **topic), "sum(share) filter (gold = 'billing' and label = 'login')", "1 / 8"),
    ("shares", hunch.shares(answers, **urgent), "max(value) filter (label = 'yes')", "5 / 9 * 3 / 4 + 4 / 9 * 1 / 4"),
    ("precision_recall", hunch.precision_recall(answers, **urgent), "max(f1) filter (label = 'yes')", "2 * 3 / (4 + 4)"),
    ("drift", hunch.drift(answers, "urgent", recent="id > 4"), "mix", "1 - 1 / 5"),
    ("accuracy_drop", hunch.accuracy_drop(answers, answers, "id", old_answer="old_urgent", threshold=0.02, **urgent), "value", "(1 - 2) / 8"),
    ("graded", hunch.graded(answers, key="id", **urgent), "sum(row_key) filter (not correct)", "3 + 5"),
    ("rate", hunch.rate(answers, "urgent.label = 'yes' and billing.label = 'yes'", ["urgent", "billing"]), "value", "2 / 9"),
    ("missed", hunch.missed(answers, **urgent), "value", "1 / 4"),
    ("false_alarms", hunch.false_alarms(answers, **urgent), "value", "1 / 4"),
    ("compare", hunch.compare(answers, answers, "id", old_answer="old_urgent", **urgent), "fixed - broken", "2 - 1"),
    ("changes", hunch.changes(answers, answers, "id", old_answer="old_urgent", **urgent), "sum(row_key) filter (noise)", "2"),
    ("sign_test", "select " ~ hunch.sign_test("1", "5") ~ " as p", "p", "2 * (1 + 6) / 64"),
    ("reviewed_accuracy", hunch.reviewed_accuracy(answers, **dict(urgent, **reviews)), "value", "7 / 8"),
    ("estimated_accuracy", hunch.estimated_accuracy(answers, review=verdict, **urgent), "value", "7 / 8"),
    ("check", hunch.check(answers, "min_accuracy", 0.75, **urgent), "passed::integer", "1"),
] %}
select '{{ name }}' as name, ({{ actual }})::double as actual, ({{ expected }})::double as expected from ({{ query }})
{{ "union all" if not loop.last }}
{% endfor %}
