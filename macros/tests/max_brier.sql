{% test max_brier() %}{{ return(adapter.dispatch("test_max_brier", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_max_brier(
    model, column_name=none, threshold=none, answer=none, p_yes=none, gold=none, labels=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.brier(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, gold=gold, labels=labels, weight=weight, group_by_columns=group_by_columns, key=key
    ), "max_brier", threshold, group_by_columns), model) }}
{% endmacro %}
