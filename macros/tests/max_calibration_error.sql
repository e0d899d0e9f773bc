{% test max_calibration_error() %}{{ return(adapter.dispatch("test_max_calibration_error", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_max_calibration_error(
    model, column_name=none, threshold=none, answer=none, p_yes=none, gold=none, labels=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.calibration_error(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, gold=gold, labels=labels, weight=weight, group_by_columns=group_by_columns, key=key
    ), "max_calibration_error", threshold, group_by_columns), model) }}
{% endmacro %}
