{# At most `points` points of the ROC curve: the origin, then the last in each equal stretch of the curve. #}
{% macro roc_curve() %}{{ return(adapter.dispatch("roc_curve", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__roc_curve(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    points=200
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- if points is not integer or points < 2 -%}
        {%- do hunch._refuse("`points` must be a whole number from 2 up, not " ~ points ~ ".") -%}
    {%- endif -%}
    {%- set measure -%}
        with curve as (
            select
                _group,
                p_yes,
                max(yes_so_far) over (partition by _group) as yes_total,
                max(no_so_far) over (partition by _group) as no_total,
                no_so_far / nullif(no_total, 0) as across,
                yes_so_far / nullif(yes_total, 0) as up
            from ({{ hunch._ranked_classes() }})
        ),

        thinned as (
            select
                _group,
                min(p_yes) as threshold,
                max(across) as false_positive_rate,
                max(up) as true_positive_rate,
                {{ hunch._one_class("max(yes_total)", "max(no_total)") }} as reason
            from curve
            where across + up is distinct from 0
            group by _group, ceil((across + up) / 2 * {{ points - 1 }})
        )

        select * from thinned
        union all
        select distinct _group, null, 0, 0, null from thinned where reason is null
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["threshold", "false_positive_rate", "true_positive_rate"], group_by_columns,
        summary=false, yes_no=true, order_by="explained.threshold desc nulls first", reads="probabilities"
    ) -}}
{% endmacro %}
