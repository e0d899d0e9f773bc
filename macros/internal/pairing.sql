{#
    Old and new answers side by side, matched by key and graded on the new relation's gold. Without `old`, each row
    of `new` holds both answers, and the caller vouches that no key repeats.
#}
{% macro _paired(
    old, new, key, answer, gold, p_yes=none, weight=none, group_by_columns=none, labels=none, old_answer=none,
    margin=none, old_margin=none, old_label_p=none
) -%}
{%- do hunch._require("key", key or none) -%}
{%- set earlier = hunch._answer(answer, p_yes) if old_answer is none else hunch._answer(old_answer) -%}
{%- set options = ((answer | list) + (old_answer | list if old_answer is mapping else [])) | unique(true) | list
    if answer is mapping else none -%}
{%- set new_columns -%}
    {{ hunch._pack_groups(group_by_columns) }} as _new_group,
    {{ hunch._answer(answer, p_yes) }} as _new_answer,
    ({{ "null" if gold is none else gold }}) as _new_gold,
    ({{ 1 if weight is none else weight }}) as _new_weight,
    ({{ margin or "null" }})::double as _new_margin,
    ({{ old_label_p or "null" }})::double as _old_label_p
{%- endset -%}
{%- set earlier_margin = "(" ~ (old_margin or (margin if old_answer is none else none) or "null") ~ ")::double" -%}
with _sides as (
    {%- if old is none %}
    select
        {{ hunch._row_key(key) }} as _pair_key,
        _pair_key is null as _bad_key,
        {{ new_columns }},
        {{ earlier }} as _old_answer,
        {{ earlier_margin }} as _old_margin
    from {{ new }}
    {%- else %}
    select
        *,
        coalesce(_new_key, _old_key) as _pair_key,
        {#- Repeats are found before the join, which would multiply them. #}
        _pair_key is null or coalesce(_new_copies > 1, false) or coalesce(_old_copies > 1, false) as _bad_key
    from (
        select {{ hunch._row_key(key) }} as _new_key, count(*) over (partition by _new_key) as _new_copies, {{ new_columns }}
        from {{ new }}
    )
    full join (
        select _old_key, count(*) as _old_copies, first(_answer) as _old_answer, first(_margin) as _old_margin
        from (
            select {{ hunch._row_key(key) }} as _old_key, {{ earlier }} as _answer, {{ earlier_margin }} as _margin
            from {{ old }}
        )
        group by _old_key
    ) on _new_key = _old_key
    {%- endif %}
),

{#- The old answers may use labels that have since gone, so `labels` applies to the new ones alone. #}
{%- set old_gold = namespace(sql="_new_gold") -%}
{%- for label in labels or [] if (label | string)[1:2] == ":" and (label | string)[2:].isdigit() -%}
    {#- Where digits name a score's levels, only `labels` can say which level a digit in gold means. -#}
    {%- set old_gold.sql = "coalesce(" ~ hunch._one_of(hunch._cell("_new_gold"), labels) ~ ", _new_gold::varchar)" -%}
{%- endfor %}
_old_graded as (
    {{ hunch._grade(
        "_sides", "_old_answer", old_gold.sql, none, "0", "_pair_key", options=options, carry="_sides"
    ) }}
),

_both_graded as (
    {{ hunch._grade(
        "_old_graded", "_carried._new_answer", "_carried._new_gold", "_carried._new_weight", "_carried._new_group",
        "row_key", labels=labels, options=options, carry="_old_graded"
    ) }}
),

{#- Materialized, or planning a caller's query can take minutes. The command line avoids that in its own way. #}
_compared as {{ "not " if old is none }}materialized (
    select
        *,
        case
            when sides._bad_key then 'invalid'
            when 'failed' in (earlier.status, later.status) then 'failed'
            when 'invalid' in (earlier.status, later.status) then 'invalid'
            when 'not_asked' in (earlier.status, later.status) then 'not_asked'
            else later.status
        end as outcome
    from (
        {#- Only the fields still needed: the rest would only be copied. #}
        {%- set kept = ["status", "label", "p", "route", "p_yes", "score", "correct", "problem"] %}
        select
            struct_pack(_group, row_key, gold, weight, {{ kept | join(", ") }}) as later,
            struct_pack(
                {%- for name in kept %}{{ name }} := _carried.{{ name }}{{ ", " if not loop.last }}{% endfor -%}
            ) as earlier,
            struct_pack(
                _bad_key := _carried._carried._bad_key,
                _old_margin := _carried._carried._old_margin,
                _new_margin := _carried._carried._new_margin,
                _old_label_p := _carried._carried._old_label_p
            ) as sides
        from _both_graded
    )
)

select
    {#- A row that only the old relation has belongs to no group. #}
    coalesce(later._group, {{ hunch._pack_groups(["null"] * hunch._groups(group_by_columns) | length) }}) as _group,
    later.row_key as row_key,
    outcome as status,
    earlier.label as old_label,
    later.label as new_label,
    earlier.p as old_p,
    later.p as new_p,
    earlier.route as old_route,
    later.route as new_route,
    later.gold as gold,
    earlier.correct as old_correct,
    later.correct as new_correct,
    {#- Rewording a score's level is not a change of answer. #}
    if(earlier.score + later.score is null, old_label <> new_label, old_label[1] <> new_label[1]) as flipped,
    case
        when outcome <> 'graded' then null
        when new_correct and not old_correct then 'fixed'
        when old_correct and not new_correct then 'broken'
    end as change,
    flipped and (
        {{ hunch._near_tie("earlier", "sides._old_margin", labels) }}
        or {{ hunch._near_tie("later", "sides._new_margin", labels) }}
    ) as noise,
    {#- After a flip, the struct tells the old label's probability only where there are two labels. #}
    coalesce(
        later.p_yes - earlier.p_yes,
        if(flipped, coalesce(sides._old_label_p, {{ "1 - new_p" if labels and labels | length == 2 else "null" }}), new_p) - old_p
    ) as shift,
    1 as copies,
    later.weight as weight,
    later.weight * later.weight as square,
    case
        when sides._bad_key then coalesce('the key ' || {{ hunch._shown("later.row_key") }} || ' repeats', 'a key is NULL')
        else coalesce(later.problem, 'in the old answers, ' || earlier.problem)
    end as problem
from _compared
{%- endmacro %}


{#
    Whether the chosen label leads the next by less than 0.10. An answer struct does not hold a choice's runner-up,
    so without `margin` the lead is taken at its largest, p, and no flip is excused on a guess.
#}
{% macro _near_tie(answer, margin, labels) -%}
    round(coalesce(
        {{ margin }},
        abs(2 * {{ answer }}.p_yes - 1),
        1 - 2 * abs({{ answer }}.score - round({{ answer }}.score)),
        {{ "2 * " ~ answer ~ ".p - 1" if labels and labels | length == 2 else answer ~ ".p" }}
    ), 12) < 0.1
{%- endmacro %}
