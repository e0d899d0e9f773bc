{% test min_recall() %}{{ return(adapter.dispatch("test_min_recall", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_min_recall(
    model, column_name=none, threshold=none, answer=none, p_yes=none, gold=none, act=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.recall(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, gold=gold, act=act, weight=weight, group_by_columns=group_by_columns, key=key
    ), "min_recall", threshold, group_by_columns), model) }}
{% endmacro %}
