{# How often each gold label got each answer, commonest first. #}
{% macro confusion() %}{{ return(adapter.dispatch("confusion", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__confusion(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set measure -%}
        with pairs as (
            select _group, gold, label, correct, count(*) as "rows", sum(weight) as total
            from usable
            group by all
        ),

        {#- Without `labels`, a wrong row's gold is still as it was typed. Spell it as the answers do. #}
        spellings as (
            select _group, gold, min(label) as spelled
            from (select distinct _group, gold from pairs)
            inner join (select distinct _group, label from pairs) using (_group)
            where {{ "false" if labels or answer is mapping else hunch._spells("gold", "label") }}
            group by all
            having count(*) = 1
        )

        select
            _group,
            coalesce(spelled, gold) as gold,
            label,
            correct,
            sum("rows")::bigint as "rows",
            sum(total) / sum(sum(total)) over (partition by _group) as share,
            null::varchar as reason
        from pairs
        left join spellings using (_group, gold)
        group by 1, 2, 3, 4
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["gold", "label", "correct", "rows", "share"], group_by_columns,
        summary=false, order_by='explained."rows" desc, explained.gold, explained.label'
    ) -}}
{% endmacro %}
