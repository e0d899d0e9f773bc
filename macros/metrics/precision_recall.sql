{# Each label's precision, recall and F1. One that would divide by zero is NULL. #}
{% macro precision_recall() %}{{ return(adapter.dispatch("precision_recall", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__precision_recall(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set measure -%}
        select
            _group,
            label,
            actual_rows as "rows",
            hit / nullif(checked, 0) as "precision",
            hit / nullif(actual, 0) as recall,
            2 * hit / nullif(checked + actual, 0) as f1,
            null::varchar as reason
        from ({{ hunch._label_totals(answer, labels) }})
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["label", "rows", "precision", "recall", "f1"], group_by_columns,
        summary=false, order_by="explained.label"
    ) -}}
{% endmacro %}
