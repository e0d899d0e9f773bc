{# How often each gold label got each answer, commonest first. #}
{% macro confusion() %}{{ return(adapter.dispatch("confusion", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__confusion(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set measure -%}
        select
            _group,
            meant as gold,
            label,
            correct,
            sum("rows")::bigint as "rows",
            sum(total) / sum(sum(total)) over (partition by _group) as share,
            null::varchar as reason
        from ({{ hunch._label_pairs(answer, labels) }})
        group by 1, 2, 3, 4
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["gold", "label", "correct", "rows", "share"], group_by_columns,
        summary=false, order_by='explained."rows" desc, explained.gold, explained.label'
    ) -}}
{% endmacro %}
