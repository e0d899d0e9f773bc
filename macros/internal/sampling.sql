{# Which rows with gold stand for all rows, and for how many each stands. #}

{# With gold on only some rows, each one stands for the asked rows of its stratum. #}
{% macro _spread(stratum, answer, gold) -%}
    count({{ answer }}) over (partition by {{ stratum }})
        / greatest(1, count(if({{ answer }} is null, null, {{ hunch._cell(gold) }})) over (partition by {{ stratum }}))
{%- endmacro %}


{# Until the rows outside the answer key are audited, a keyed row also stands for those of its stratum without gold. #}
{% macro _key_spread(stratum, answer, answer_key, review) -%}
    {%- set asked, keyed = answer ~ " is not null", hunch._cell(answer_key) ~ " is not null" -%}
    if(
        {{ keyed }} and count(if({{ asked }} and not {{ keyed }} and lower(({{ review }}).kind) = 'audit', 1, null)) over () = 0,
        count(if({{ asked }} and ({{ keyed }} or ({{ review }}).label is null), 1, null)) over (partition by {{ stratum }})
            / greatest(1, count(if({{ asked }} and {{ keyed }}, 1, null)) over (partition by {{ stratum }})),
        1
    )
{%- endmacro %}


{# The `names` of the strata that no row stands for, or NULL. With `review`, only the key and audits can. #}
{% macro _strata_without_gold(relation, stratum, answer, answer_key, gold, weight, review=none) -%}
select string_agg(_stratum, ', ' order by _stratum) as names
from (
    select _stratum
    from (
        select
            {{ stratum }} as _stratum,
            {{ answer }} is not null and {{ weight }} > 0 as _counts,
            {{ hunch._cell(gold) }} is not null as _has_gold,
            {{ hunch._cell(answer_key) ~ " is not null or lower((" ~ review ~ ").kind) = 'audit'" if review else "true" }} as _stands
        from {{ relation }}
    )
    where _counts
    group by _stratum
    having count(*) filter (_has_gold and _stands) = 0 and not bool_and(_has_gold)
)
{%- endmacro %}


{# The `reason` why a relation that lacks one of these strata cannot be measured, or NULL. Unasked rows count. #}
{% macro _stratum_without_rows(relation, stratum, names) -%}
select 'no row is in ' || {{ hunch._shown("string_agg(_stratum, ', ' order by _stratum)") }} || ', which `weights` counts' as reason
from unnest({{ hunch._texts(names) }}) as _(_stratum)
anti join (select distinct {{ stratum }} as _stratum from {{ relation }}) using (_stratum)
{%- endmacro %}


{# The row of `checked`, which fails if it speaks for only some of the strata in the spec's `weights`. #}
{% macro _every_stratum(checked, without_rows, without_gold, spec) -%}
select * exclude (gap, lacks) replace (
    passed and not lacks as passed,
    if(lacks, "check" || ' cannot be measured: ' || reason || {{ hunch._remedy("", 0, spec, "") }}, message) as message
)
from (
    select * replace (if(passed and gap is not null, gap, reason) as reason), passed and gap is not null as lacks
    from ({{ checked }}), (
        select coalesce(
            ({{ without_rows }})
            {%- if without_gold %},
            (select 'no row has random gold in ' || {{ hunch._shown("names") }} || ', which `weights` counts' from ({{ without_gold }}))
            {%- endif %}
        ) as gap
    )
)
{%- endmacro %}


{#
    The relation, with `_is_drawn` on the rows that are a random sample, and `_spread`, which multiplies their weights.

    The sample is the answer key and the audits. Other reviews were picked for a reason. An audit is left out if the
    source has outgrown it, or if more than one of its rows in twenty was skipped, because people skip the hard ones.
    The key and the audits are one sample, unless their accuracies differ significantly. Then the key is not like the
    other rows, and the audits alone stand for those. `only_gold` says that the relation lacks the rows without gold.
#}
{% macro _random_sample(relation, answer, answer_key, review, labels, row_id, stratum, only_gold=false) -%}
{%- set review = "(" ~ (review or "null::struct(label varchar, verdict varchar, kind varchar)") ~ ")" -%}
(
    with _kinds as (
        select
            *,
            {{ hunch._answer(answer) }} as _sampled_answer,
            _sampled_answer is not null as _is_asked,
            {{ hunch._cell(answer_key) }} is not null as _is_keyed,
            if(_is_asked and not _is_keyed, lower({{ review }}.kind), null) as _kind,
            {{ hunch._drawn_from(review) }} as _drawn_from,
            {{ hunch.reviewed_gold(answer_key, review) }} as _sampled_gold,
            count(if(_is_asked and not _is_keyed, 1, null)) over () as _unkeyed,
            row_number() over (partition by _is_asked, _is_keyed order by md5({{ row_id or "null" }}::varchar)) as _draw
        from {{ relation }}
    ),

    _audits as (
        select
            count(*) as _audits,
            max(_drawn_from) as _most_drawn_from,
            coalesce(max(_draw) filter (_drawn_from >= 0.75 * _unkeyed), 0) as _last_draw,
            {#- Older files lack the group's size. Their audit was outgrown if it is bunched at the start, with gaps. #}
            pow(max(_draw) / max(_unkeyed), _audits) < 0.001 and _audits < 0.75 * max(_draw) as _has_gaps,
            _audits >= 19 * (select count(*) from _kinds where _kind = 'skipped') as _is_whole
        from _kinds
        where _kind = 'audit'
    ),

    _sample as (
        select
            *,
            _is_asked and _sampled_gold is not null and (_is_keyed or coalesce(
                _kind = 'audit' and _is_whole and (_draw <= _last_draw or (_drawn_from is null and not _has_gaps)), false
            )) as _is_drawn
        from _kinds, _audits
    ),

    _likeness as (
        select coalesce(
            abs(avg(correct::integer) filter (_carried) - avg(correct::integer) filter (not _carried)) > 1.96 * sqrt(
                var_pop(correct::integer) * (1 / count(*) filter (_carried) + 1 / count(*) filter (not _carried))
            ),
            false
        ) as _differs
        from ({{ hunch._grade(
            "(from _sample where _is_drawn)", "_sampled_answer", "_sampled_gold", none, "0", none,
            labels=labels, options=answer | list if answer is mapping else none, carry="_is_keyed"
        ) }})
    )

    select
        *,
        coalesce(count(if(_is_asked, 1, null)) over _alike / nullif(count(if(_is_drawn, 1, null)) over _alike, 0), 0)
            * if({{ only_gold }} and _differs and not _is_keyed, greatest(1, _most_drawn_from / _unkeyed), 1) as _spread
    from _sample, _likeness
    window _alike as (partition by {{ stratum }}, _differs and _is_keyed)
)
{%- endmacro %}
