{#
    Graded or paired rows, with those that a statistic cannot tell apart merged into one. `copies` counts them,
    `weight` adds up their weights, and `square` the squares of those. A row that is not merged has these columns too.

    `reads` is what the statistic reads: `labels`, `probabilities` as well, or the `changes` of paired rows.
    Only the command line merges rows, because it can turn off the optimizer that takes minutes to plan this.
#}
{% macro _aggregate(graded, reads) -%}
    {%- set alike = "_group, status, " ~ (
        "old_label, new_label, old_route, new_route, old_correct, new_correct, flipped, change, noise"
        if reads == "changes" else "_carried, label, route, gold, correct"
    ) ~ (", p, p_yes" if reads == "probabilities" else "") -%}
    select
        {{ alike }},
        {%- if reads == "changes" %}
        coalesce(sum(_row.weight * _row.shift) / nullif(sum(_row.weight), 0), min(_row.shift)) as shift,
        {%- elif reads == "labels" %}
        min(_row.p_yes) as p_yes,
        {%- endif %}
        count(*) as copies,
        sum(_row.weight) as weight,
        sum(_row.square) as square,
        min(_row.problem) as problem
    from ({{ graded }}) as _row
    group by {{ alike }}, _row.weight > 0
        {{- {"changes": ", sign(_row.shift)", "labels": ", _row.p_yes is null"}.get(reads, "") }}
{%- endmacro %}


{# How many rows were merged into those where a condition holds. #}
{% macro _count(condition=none) -%}
    sum({{ "if(" ~ condition ~ ", copies, 0)" if condition else "copies" }})::bigint
{%- endmacro %}
