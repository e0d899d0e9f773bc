{#
    The lowest `act` that keeps accuracy at `threshold` or more with 95% confidence, although every act is tried.

    Rows are taken from the surest down. The evidence is a likelihood ratio of lower error rates against the highest
    allowed, averaged over several of them. If accuracy is too low, it reaches 20 anywhere along the way at most
    one time in 20 (Ville's inequality).
#}
{% macro act_advice() %}{{ return(adapter.dispatch("act_advice", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__act_advice(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    threshold=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set limit = hunch._share("threshold", threshold) -%}
    {%- set measure -%}
        with bands as (
            select
                _group,
                {#- Only values worth writing in a spec, and none below the answers that were seen. #}
                if(p < 0.99, {{ hunch._step("p", 100) }} / 100, {{ hunch._step("p", 1000) }} / 1000) as act,
                {{ hunch._count() }} as band_rows,
                sum(weight) as band_total,
                sum(square) as band_squares,
                sum(if(correct, weight, 0)) as band_right
            from usable
            group by all
        ),

        candidates as (
            select
                _group,
                act,
                sum(band_rows) over (partition by _group)::bigint as "rows",
                sum(band_rows) over downwards::bigint as acted,
                sum(band_total) over downwards as total,
                sum(band_squares) over downwards as squares,
                total / sum(band_total) over (partition by _group) as automated,
                sum(band_right) over downwards / nullif(total, 0) as accuracy
            from bands
            window downwards as (partition by _group order by act desc rows unbounded preceding)
        )

        select
            *,
            {{ hunch._effective_size("total", "squares") }} as size,
            {{ hunch._wilson("accuracy", "size", "-") }} as low,
            list_avg(list_transform([0.05, 0.2, 0.4, 0.6, 0.8, 0.95], lambda part: exp(least(50, size * (
                (1 - accuracy) * ln(part) + accuracy * ln((1 - part * (1 - {{ limit }})) / greatest({{ limit }}, 1e-9))
            ))))) as evidence,
            case when not coalesce(act > 0 and size > 0 and evidence >= 20, false)
                then 'no act reaches an accuracy of ' || {{ limit }} || ' with 95% confidence'
            end as reason
        from candidates
        qualify row_number() over (partition by _group order by reason is not null, act) = 1
    {%- endset -%}
    {{- hunch._report(graded, measure, ["act", "automated", "acted", "accuracy", "low"], group_by_columns, reads="probabilities") -}}
{% endmacro %}
