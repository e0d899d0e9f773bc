{# The weight of each pair of answer and gold, with `meant`: the gold spelled as the answers spell it. #}
{# A row may carry a factor for its weight as gold. #}
{% macro _label_pairs(answer, labels) -%}
    with counted_pairs as (
        select
            _group,
            label,
            gold,
            correct,
            p_yes is not null as is_yes_no,
            {{ hunch._count() }} as "rows",
            {{ hunch._count("weight * coalesce(_carried::double, 1) > 0") }} as weighed_rows,
            sum(weight) as total,
            sum(square) as squares,
            sum(weight * coalesce(_carried::double, 1)) as gold_total,
            sum(square * pow(coalesce(_carried::double, 1), 2)) as gold_squares
        from usable
        group by all
    ),

    {#- Without `labels`, a wrong row's gold is still as it was typed. #}
    spellings as (
        select gold, min(label) as spelled
        from (select distinct gold from counted_pairs), (select distinct label from counted_pairs)
        where {{ "false" if labels or answer is mapping else hunch._spells("gold", "label") }}
        group by all
        having count(*) = 1
    )

    select counted_pairs.*, coalesce(spelled, gold) as meant from counted_pairs left join spellings using (gold)
{%- endmacro %}


{#
    One row for each label in each group, whether or not it occurs there. `said` sums the rows with that answer,
    `checked` those of them with gold, `hit` those that are right, and `actual` the rows with that gold.
    Of two labels that gold accepts, the answer's is the true one, or else the first.
#}
{% macro _label_totals(answer, labels) -%}
    with pairs as materialized (
        select *, if(correct, label, {{ "meant" if answer is mapping else "split_part(meant, '|', 1)" }}) as truth
        from ({{ hunch._label_pairs(answer, labels) }})
    ),

    every_label as (
        select unnest([label, truth] || if(is_yes_no, ['yes', 'no'], {{ hunch._texts(labels or []) }}::varchar[])) as label
        from pairs
    )

    select
        _group,
        label,
        {%- for name in ["said", "said_squares", "checked", "checked_squares", "hit", "actual"] %}
        coalesce(sum({{ name }}), 0) as {{ name }},
        {%- endfor %}
        coalesce(sum(checked_rows), 0) as checked_rows,
        coalesce(sum(actual_rows), 0)::bigint as actual_rows
    from (
        select _group, label, total as said, squares as said_squares from pairs
        union all by name
        select _group, label, gold_total as checked, gold_squares as checked_squares, weighed_rows as checked_rows, if(correct, gold_total, 0) as hit
        from pairs
        where truth is not null
        union all by name
        select _group, truth as label, gold_total as actual, "rows" as actual_rows from pairs where truth is not null
        union all by name
        select * from (select distinct _group from pairs), (select distinct label from every_label where label is not null)
    )
    group by all
{%- endmacro %}
