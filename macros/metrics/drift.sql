{#
    How far the recent rows' answers are from the rest: the larger of the total variation distance between the two
    mixes of labels, and the change in the share routed `review`. `low` is what is left after allowing for chance.
#}
{% macro drift() %}{{ return(adapter.dispatch("drift", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__drift(
    relation, answer=none, p_yes=none, recent=none, weight=none, group_by_columns=none, key=none, act=none
) %}
    {%- do hunch._require("recent", recent) -%}
    {%- set graded = hunch._graded(
        relation, answer, none, p_yes, weight, group_by_columns, none, key, act,
        carry="coalesce((" ~ recent ~ ")::boolean, false)", needs_gold=false
    ) -%}
    {%- set measure -%}
        with totals as (
            select
                _group,
                grouping(label) = 1 as is_route,
                label,
                {%- for side, rows in [("new", "_carried"), ("old", "not _carried")] %}
                sum(if({{ rows }}, weight, 0)) as {{ side }}_total,
                sum(if({{ rows }}, square, 0)) as {{ side }}_squares,
                sum(if({{ rows }} and route = 'review', weight, 0)) as {{ side }}_review,
                {%- endfor %}
                {{ hunch._count("_carried") }} as recent_rows
            from usable
            group by grouping sets ((_group, label), (_group))
        ),

        compared as (
            select
                _group,
                is_route,
                recent_rows,
                if(is_route, 'routed review', 'label ' || {{ hunch._shown("label") }}) as name,
                {%- for side in ["new", "old"] %}
                if(is_route, {{ side }}_review, {{ side }}_total) / nullif(sum({{ side }}_total) over kind, 0) as {{ side }}_share,
                {{ hunch._effective_size("sum(" ~ side ~ "_total) over kind", "sum(" ~ side ~ "_squares) over kind") }} as {{ side }}_size,
                {%- endfor %}
                new_share - old_share as change,
                (new_share * new_size + old_share * old_size) / (new_size + old_size) as pooled,
                1 / new_size + 1 / old_size as spread,
                {#- Four bounds, and the labels within two, share the 5% chance of a false alarm. This is Hastings' normal quantile. #}
                sqrt(2 * ln(greatest(1, count(*) over kind - 1) / 0.0125)) as t,
                t - (2.30753 + 0.27061 * t) / (1 + 0.99229 * t + 0.04481 * t * t) as z
            from totals
            window kind as (partition by _group, is_route)
        ),

        bounded as (
            select
                *,
                {%- for way, a, b in [("up", "new", "old"), ("down", "old", "new")] %}
                greatest(0, {{ hunch._recovered(
                    a ~ "_share", hunch._wilson(a ~ "_share", a ~ "_size", "-", "z"),
                    b ~ "_share", hunch._wilson(b ~ "_share", b ~ "_size", "+", "z"), "-"
                ) }}) as surely_{{ way }},
                {%- endfor %}
            from compared
        )

        select
            _group,
            max(recent_rows) as "rows",
            sum(abs(change)) filter (not is_route) / 2 as mix,
            max(abs(change)) filter (is_route) as review,
            greatest(mix, review) as value,
            greatest(
                max(surely_up + surely_down) filter (is_route),
                sum(surely_up) filter (not is_route),
                sum(surely_down) filter (not is_route),
                {#- Many small moves can add up though none is sure. This takes off the distance that noise alone gives. #}
                mix - 0.4 * sum(sqrt(greatest(0, pooled * (1 - pooled)) * spread)) filter (not is_route) - 1.2 * sqrt(max(spread))
            ) as low,
            array_to_string(list(
                format('{} from {:.1f}% to {:.1f}%', name, 100 * old_share, 100 * new_share)
                order by surely_up + surely_down desc, abs(change) desc, name
            ) filter (change <> 0)[:3], ', ') as moved,
            case
                when max(new_share) is null then 'no row is recent'
                when max(old_share) is null then 'every row is recent'
            end as reason
        from bounded
        group by _group
    {%- endset -%}
    {{- hunch._report(graded, measure, ["value", "low", "mix", "review", "moved"], group_by_columns, needs_gold=false) -}}
{% endmacro %}
