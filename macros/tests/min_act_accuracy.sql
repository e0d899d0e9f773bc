{% test min_act_accuracy() %}{{ return(adapter.dispatch("test_min_act_accuracy", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_min_act_accuracy(
    model, column_name=none, threshold=none, answer=none, p_yes=none, gold=none, labels=none, act=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.act_accuracy(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, gold=gold, labels=labels, act=act, weight=weight, group_by_columns=group_by_columns, key=key
    ), "min_act_accuracy", threshold, group_by_columns), model) }}
{% endmacro %}
