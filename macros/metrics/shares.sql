{#
    Each label's true share, from the answers on every row and gold on a random sample of them.

    For one label, the rows fall into those that were given it and the rest. Gold says how often the label is true in
    each part, and the answers say how large the parts are. This is prediction-powered inference with the best weight
    for the predictions. Its usual normal interval fails on rare labels and small samples, so the interval is instead
    built from the Wilson intervals of the three proportions (the method of variance estimates recovery).
    Each group uses only its own gold, because how often an answer is right moves with the group's mix of labels.
#}
{% macro shares() %}{{ return(adapter.dispatch("shares", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__shares(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    gold_weight=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key, carry=gold_weight) -%}
    {%- set measure -%}
        with parts as (
            select
                _group,
                label,
                (sum(actual_rows) over whole)::bigint as "rows",
                said / sum(said) over whole as raw,
                {{ hunch._effective_size("sum(said) over whole", "sum(said_squares) over whole") }} as raw_size,
                {#- A part without gold is taken to be like all the gold, and its interval is 0 to 1. #}
                actual / nullif(sum(checked) over whole, 0) as overall,
                if(sum(checked_rows) over whole > checked_rows, sum(checked) over whole - checked, null) as rest_total,
                coalesce(hit / nullif(checked, 0), overall) as given,
                {{ hunch._effective_size("checked", "checked_squares") }} as given_size,
                coalesce(least(actual - hit, rest_total) / rest_total, overall) as rest,
                {{ hunch._effective_size("rest_total", "sum(checked_squares) over whole - checked_squares") }} as rest_size
            from ({{ hunch._label_totals(answer, labels) }})
            window whole as (partition by _group)
        ),

        bounded as (
            select
                *,
                {%- for name in ["raw", "given", "rest"] %}
                {{ name }} - coalesce({{ hunch._wilson_for_few(name, name ~ "_size", "-") }}, 0) as {{ name }}_down,
                coalesce({{ hunch._wilson_for_few(name, name ~ "_size", "+") }}, 1) - {{ name }} as {{ name }}_up,
                {%- endfor %}
                raw * given + (1 - raw) * rest as estimate
            from parts
        )

        select
            _group,
            label,
            "rows",
            raw,
            {#- The labels are estimated one by one, so they are scaled to add up to 1. #}
            estimate / sum(estimate) over (partition by _group) as value,
            {%- for name, sign, way, other_way in [("low", "-", "down", "up"), ("high", "+", "up", "down")] %}
            {{ "greatest(0, least(" if name == "low" else "least(1, greatest(" }}value, estimate {{ sign }} sqrt(
                pow(raw * given_{{ way }}, 2) + pow((1 - raw) * rest_{{ way }}, 2)
                + pow((given - rest) * if(given > rest, raw_{{ way }}, raw_{{ other_way }}), 2)
            ))) as {{ name }},
            {%- endfor %}
            case when overall is null then 'no row has gold' end as reason
        from bounded
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["label", "value", "low", "high", "raw", "rows"], group_by_columns,
        summary=false, needs_gold=false, order_by="explained.label", despite_reason=["label", "raw", "rows"]
    ) -}}
{% endmacro %}
