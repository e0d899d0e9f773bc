{#
    Whether a drop in accuracy of more than `threshold` is ruled out with 95% confidence.

    `high` is the one-sided bound of Tango's score test for paired proportions, with a continuity correction. Only a
    flipped answer can become wrong, so the share of flips bounds the drop too, and needs no gold.
#}
{% macro accuracy_drop() %}{{ return(adapter.dispatch("accuracy_drop", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__accuracy_drop(
    old, new, key=none, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none,
    old_answer=none, threshold=none
) %}
    {%- set paired = hunch._paired(old, new, key, answer, gold, p_yes, weight, group_by_columns, labels, old_answer, none, none, none) -%}
    {%- set limit = hunch._share("threshold", threshold) -%}
    {%- set measure -%}
        with totals as (
            select
                _group,
                {{ hunch._count() }} as "rows",
                {{ hunch._count("status = 'graded'") }} as gold_rows,
                nullif(sum(weight) filter (status = 'graded'), 0) as total,
                {{ hunch._effective_size("total", "sum(square) filter (status = 'graded')") }} as size,
                sum(if(change = 'broken', weight, 0)) / total as broken,
                sum(if(change = 'fixed', weight, 0)) / total as fixed,
                sum(if(flipped, weight, 0)) / sum(weight) as flips,
                {{ hunch._effective_size("sum(weight)", "sum(square)") }} as flips_size
            from usable
            group by _group
        )

        select
            _group,
            "rows",
            gold_rows,
            broken - fixed as value,
            least(
                list_min(list_filter(
                    list_transform(range(-9999, 10000), lambda step: step / 10000),
                    lambda bound: bound > value and {{ hunch._tango_rejects("bound", "size") }}
                )),
                {{ hunch._wilson("flips + 0.5 / flips_size", "flips_size", "+") }}
            ) as high,
            high <= {{ limit }} as ruled_out,
            {#- If the same shares keep being fixed and broken, this many rows decide it one way or the other. #}
            if(ruled_out, 0, ceil(gold_rows * list_min(list_filter(
                list_transform(range(1001), lambda step: pow(1.01, step)),
                lambda growth: {{ hunch._tango_rejects(limit, "(size * growth)") }}
            ))) - gold_rows)::bigint as more_gold,
            null::varchar as reason
        from totals
    {%- endset -%}
    {{- hunch._report(
        paired, measure, ["value", "high", "ruled_out", "gold_rows", "more_gold"], group_by_columns,
        needs_gold=false, reads="changes"
    ) -}}
{% endmacro %}


{# Whether the shares `broken` and `fixed` of `size` rows are significantly far from a true drop of `drop`. #}
{% macro _tango_rejects(drop, size) -%}
    {%- set b = "((2 - broken + fixed) * " ~ drop ~ " - broken - fixed)" -%}
    {%- set spread = drop ~ " * (1 - " ~ drop ~ ")" -%}
    {%- set likeliest_fixed = "(sqrt(greatest(0, pow(" ~ b ~ ", 2) + 8 * fixed * " ~ spread ~ ")) - " ~ b ~ ") / 4" -%}
    abs(broken - fixed - {{ drop }}) - 0.5 / {{ size }}
        >= 1.6448536269514722 * sqrt(greatest(0, 2 * {{ likeliest_fixed }} + {{ spread }}) / {{ size }})
{%- endmacro %}
