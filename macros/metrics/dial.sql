{# What each `act` would automate, and how much of that would be wrong. Yes/no also gets each side apart. #}
{% macro dial() %}{{ return(adapter.dispatch("dial", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__dial(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    thresholds=[0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- if not thresholds -%}{%- do hunch._refuse("`thresholds` must list at least one number.") -%}{%- endif -%}
    {%- set steps = [] -%}
    {%- for threshold in thresholds | unique | sort(reverse=true) -%}
        {%- do steps.append(hunch._share("thresholds", threshold)) -%}
    {%- endfor -%}
    {%- set measure -%}
        with bands as (
            select
                _group,
                case when p_yes is not null then label end as said,
                case {% for step in steps %}when p >= {{ step }} then {{ step }} {% endfor %}else -1 end as reached,
                {{ hunch._count() }} as band_rows,
                sum(weight) as band_total,
                sum(square) as band_squares,
                sum(if(correct, 0, weight)) as band_wrong
            from usable
            group by all
        ),

        totals as (
            select
                _group,
                threshold,
                side,
                coalesce(sum(band_rows) filter (acts), 0)::bigint as "rows",
                coalesce(sum(band_total) filter (acts), 0) as total,
                total / sum(band_total) as automated,
                sum(band_wrong) filter (acts) / nullif(total, 0) as error_rate,
                {{ hunch._effective_size("total", "sum(band_squares) filter (acts)") }} as size
            from (
                select *, reached >= threshold and (side = 'all' or side = said) as acts
                from bands, unnest([{{ steps | join(", ") }}]) as _(threshold), unnest(['all', 'yes', 'no']) as __(side)
                where side = 'all' or said is not null
            )
            group by _group, threshold, side
        )

        select
            *,
            {{ hunch._wilson("error_rate", "size", "-") }} as low,
            {{ hunch._wilson("error_rate", "size", "+") }} as high,
            null::varchar as reason
        from totals
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["threshold", "side", "rows", "automated", "error_rate", "low", "high"], group_by_columns,
        summary=false, order_by="explained.side, explained.threshold", reads="probabilities"
    ) -}}
{% endmacro %}
