{% test min_rate() %}{{ return(adapter.dispatch("test_min_rate", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_min_rate(
    model, column_name=none, threshold=none, answer=none, p_yes=none, rule=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.rate(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, rule=rule, weight=weight, group_by_columns=group_by_columns, key=key
    ), "min_rate", threshold, group_by_columns), model) }}
{% endmacro %}
