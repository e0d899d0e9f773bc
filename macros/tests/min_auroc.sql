{% test min_auroc() %}{{ return(adapter.dispatch("test_min_auroc", "hunch")(*varargs, **kwargs)) }}{% endtest %}
{% macro default__test_min_auroc(
    model, column_name=none, threshold=none, answer=none, p_yes=none, gold=none,
    weight=none, group_by_columns=none, key=none
) %}
    {{ hunch.failing_checks(hunch.check_measured(hunch.auroc(
        model, answer=hunch._tested_answer(column_name, answer, p_yes),
        p_yes=p_yes, gold=gold, weight=weight, group_by_columns=group_by_columns, key=key
    ), "min_auroc", threshold, group_by_columns), model) }}
{% endmacro %}
