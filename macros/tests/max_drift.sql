{% test max_drift() %}{{ return(adapter.dispatch("test_max_drift", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_max_drift(
    model, column_name=none, threshold=none, answer=none, p_yes=none, recent=none, act=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.drift(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, recent=recent, act=act, weight=weight, group_by_columns=group_by_columns, key=key
    ), "max_drift", threshold, group_by_columns), model) }}
{% endmacro %}
