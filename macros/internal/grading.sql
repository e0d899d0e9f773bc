{# One row for each input row, checked and marked right or wrong. Every statistic starts here. #}

{% macro _graded(
    relation, answer, gold, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none, act=none, carry=none,
    needs_gold=true
) %}
    {%- if needs_gold -%}{%- do hunch._require("gold", gold) -%}{%- endif -%}
    {{- hunch._grade(
        relation, hunch._answer(answer, p_yes, gold), gold, weight, hunch._pack_groups(group_by_columns), key,
        labels=labels, options=answer | list if answer is mapping else none, act=act, carry=carry
    ) -}}
{% endmacro %}


{# `carry` is passed through as `_carried`, so that a row can be graded twice without a join. #}
{% macro _grade(relation, answer, gold, weight, group, key, labels=none, options=none, act=none, carry=none) -%}
{%- if labels is string or labels is mapping -%}{%- do hunch._refuse("`labels` must be a list.") -%}{%- endif -%}
with _given as (
    select
        {{ group }} as _group,
        {{ carry or "null" }} as _carried,
        {{ hunch._row_key(key) }} as _key,
        {{ answer }} as _raw,
        cast(({{ "null" if gold is none else gold }}) as varchar) as _text,
        try_cast(({{ 1 if weight is none else weight }}) as double) as _weight
    from {{ relation }}
),

_typed as (
    select
        *,
        {{ hunch._widened("_raw") }} as _answer,
        {#- Trimming costs a third of all grading, and few cells need it. #}
        if(
            ascii(_text) between 33 and 159 and ascii(_text[-1]) between 33 and 159, _text, {{ hunch._cell("_text") }}
        ) as _cell
    from _given
),

_one_label as (
    select
        *,
        {{ hunch._option_set("_cell", options) if options else hunch._meant_label("_cell", "_answer", labels) }} as _meant
    from _typed
),

_either_label as (
    select
        *,
        case when {{ "false" if options else "_meant is null and contains(_cell, '|')" }}
            then {{ hunch._parts("_cell", hunch._meant_label("_part", "_answer", labels)) }}
        end as _accepted
    from _one_label
),

_read as (
    select *, case when _accepted is null then _meant else {{ hunch._joined("_accepted") }} end as _gold
    from _either_label
),

_checked as (
    select
        *,
        case
            when _raw is null then null
            when _answer is null then 'the answer is ' || typeof(_raw) || ', not an answer struct'
            when _answer.label is null then coalesce({{ hunch._shown("_answer.error") }}, 'the label is NULL')
            when _answer.p_yes not between 0 and 1 then 'p_yes is ' || _answer.p_yes || ', not from 0 to 1'
            when _answer.p is null or _answer.p not between 0 and 1
                then 'p is ' || coalesce(_answer.p::varchar, 'NULL') || ', not from 0 to 1'
            when _weight is null or _weight < 0 or not isfinite(_weight)
                then 'the weight is ' || coalesce(_weight::varchar, 'NULL') || ', not a finite number from 0 up'
            when _answer.p_yes is not null and _answer.label <> 'yes' and _answer.label <> 'no'
                then 'the label "' || {{ hunch._shown("_answer.label") }} || '" is not yes or no'
            {%- if labels and not options %}
            when _answer.p_yes is null and not list_contains({{ hunch._texts(labels) }}, _answer.label)
                then 'the label "' || {{ hunch._shown("_answer.label") }} || '" is not among the labels'
            {%- endif %}
            when _cell is not null and _gold is null then 'gold "' || {{ hunch._shown("_cell") }} || '" ' || case
                when {{ "true" if options else "false" }} then 'is not options joined by |, or - for none'
                when _answer.p_yes is not null then 'is not yes or no'
                when regexp_matches(_answer.label, '^[0-9]:') then 'does not name one level; write <level>:<text>'
                else 'is not one of the labels'
            end
        end as _problem
    from _read
)

select
    _group,
    _carried,
    _key as row_key,
    case
        when _raw is null then 'not_asked'
        when _answer is not null and _answer.label is null then 'failed'
        when _problem is not null then 'invalid'
        when _cell is null then 'no_gold'
        else 'graded'
    end as status,
    _answer.label as label,
    _answer.p as p,
    case when _answer.label is not null then {{ hunch._route("_answer", act) }} end as route,
    _answer.p_yes as p_yes,
    _answer.score as score,
    _gold as gold,
    case
        when _problem is not null then null
        when _accepted is null then _gold = _answer.label
        else list_contains(_accepted, _answer.label)
    end as correct,
    1 as copies,
    _weight as weight,
    _weight * _weight as square,
    case when _problem is not null
        then coalesce('row ' || {{ hunch._shown("_key") }} || ': ', '') || _problem
    end as problem
from _checked
{%- endmacro %}


{% macro _row_key(key) %}
    {%- set columns = hunch._listed(key) -%}
    {{ "null::varchar" if not columns else "(" ~ columns | join(", ") ~ ")" }}
{%- endmacro %}


{# A value on its way to a log: short, and unable to steer a terminal. #}
{% macro _shown(value) -%}
    regexp_replace(left(cast({{ value }} as varchar), 120), '\pC', ' ', 'g')
{%- endmacro %}
