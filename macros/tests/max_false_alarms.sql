{% test max_false_alarms() %}{{ return(adapter.dispatch("test_max_false_alarms", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_max_false_alarms(
    model, column_name=none, threshold=none, answer=none, p_yes=none, rule=none, gold=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.false_alarms(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, rule=rule, gold=gold, weight=weight, group_by_columns=group_by_columns, key=key
    ), "max_false_alarms", threshold, group_by_columns), model) }}
{% endmacro %}
