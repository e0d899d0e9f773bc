{# How two sets of answers differ, and whether the difference could be chance. Counts and the test are unweighted. #}
{% macro compare() %}{{ return(adapter.dispatch("compare", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__compare(
    old, new, key=none, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none,
    old_answer=none, margin=none, old_margin=none, old_label_p=none
) %}
    {%- set paired = hunch._paired(
        old, new, key, answer, gold, p_yes, weight, group_by_columns, labels, old_answer, margin, old_margin, old_label_p
    ) -%}
    {%- set measure -%}
        with totals as (
            select
                _group,
                {{ hunch._count() }} as "rows",
                {{ hunch._count("flipped") }} as flips,
                {{ hunch._count("noise") }} as noisy_flips,
                {{ hunch._count("status = 'graded'") }} as gold_rows,
                {{ hunch._count("change = 'fixed'") }} as fixed,
                {{ hunch._count("change = 'broken'") }} as broken,
                sum(weight * old_correct::integer) / nullif(sum(weight) filter (status = 'graded'), 0) as old_accuracy,
                sum(weight * new_correct::integer) / nullif(sum(weight) filter (status = 'graded'), 0) as new_accuracy,
                if(count(shift) = count(*), sum(weight * shift) / sum(weight), null) as mean_shift,
                if(count(shift) = count(*), sum(weight * abs(shift)) / sum(weight), null) as mean_absolute_shift,
                {{ hunch._count("old_route <> new_route") }} as route_changes,
                {{ hunch._count("old_route <> 'act' and new_route = 'act'") }} as to_act,
                {{ hunch._count("old_route <> 'review' and new_route = 'review'") }} as to_review
            from usable
            group by _group
        )

        select
            *,
            p_value < 0.05 and broken > fixed as regressed,
            p_value < 0.05 and fixed > broken as improved,
            null::varchar as reason
        from (select *, case when gold_rows > 0 then {{ hunch.sign_test("fixed", "broken") }} end as p_value from totals)
    {%- endset -%}
    {{- hunch._report(paired, measure, [
        "flips", "noisy_flips", "gold_rows", "fixed", "broken", "p_value", "regressed", "improved", "old_accuracy",
        "new_accuracy", "mean_shift", "mean_absolute_shift", "route_changes", "to_act", "to_review",
    ], group_by_columns, needs_gold=false, reads="changes") -}}
{% endmacro %}
