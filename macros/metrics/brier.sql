{# The weighted mean squared gap between stated and observed. #}
{% macro brier() %}{{ return(adapter.dispatch("brier", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__brier(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set measure -%}
        select
            _group,
            {{ hunch._count() }} as "rows",
            sum(weight * (stated - observed) * (stated - observed)) / sum(weight) as value,
            null::varchar as reason
        from ({{ hunch._forecasts() }})
        group by _group
    {%- endset -%}
    {{- hunch._report(graded, measure, ["value"], group_by_columns, reads="probabilities") -}}
{% endmacro %}
