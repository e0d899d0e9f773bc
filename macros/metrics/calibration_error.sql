{# The weighted mean gap between stated and observed, over ten equal bins. #}
{% macro calibration_error() %}{{ return(adapter.dispatch("calibration_error", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__calibration_error(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set measure -%}
        select
            _group,
            sum("rows")::bigint as "rows",
            sum(total * abs(mean_stated - mean_observed)) / sum(total) as value,
            null::varchar as reason
        from ({{ hunch._calibration_bins() }})
        group by _group
    {%- endset -%}
    {{- hunch._report(graded, measure, ["value"], group_by_columns, reads="probabilities") -}}
{% endmacro %}
