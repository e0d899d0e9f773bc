{% test max_missed() %}{{ return(adapter.dispatch("test_max_missed", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_max_missed(
    model, column_name=none, threshold=none, answer=none, p_yes=none, rule=none, gold=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.missed(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, rule=rule, gold=gold, weight=weight, group_by_columns=group_by_columns, key=key
    ), "max_missed", threshold, group_by_columns), model) }}
{% endmacro %}
