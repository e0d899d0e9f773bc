{# The chance that a gold-yes row has a higher P(yes) than a gold-no row, ties counting half. #}
{% macro auroc() %}{{ return(adapter.dispatch("auroc", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__auroc(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set measure -%}
        select
            _group,
            sum("rows")::bigint as "rows",
            least(1, sum(no_weight * (yes_so_far - yes_weight / 2)) / (sum(yes_weight) * sum(no_weight))) as value,
            {{ hunch._one_class("sum(yes_weight)", "sum(no_weight)") }} as reason
        from ({{ hunch._ranked_classes() }})
        group by _group
    {%- endset -%}
    {{- hunch._report(graded, measure, ["value"], group_by_columns, yes_no=true, reads="probabilities") -}}
{% endmacro %}
