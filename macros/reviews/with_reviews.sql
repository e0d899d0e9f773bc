{#
    Every row of `relation`, with the verdict on one question as a struct of `label`, `verdict`, `kind` and
    `drawn_from`.

    A row takes its own last verdict, or else the last one on the same text. Only one row may count as the one that
    was drawn, or copies of an audited text would narrow the interval: the others get the kind `same_text`.
    A row that was drawn stays an audit, whatever is said of it later. Until its audit is answered its kind is
    `skipped`, and so is its verdict if it has no other. A verdict that settles a disagreement covers every copy.
    Without `state_hash`, verdicts match by key alone, and so outlive a change of text.
#}
{% macro with_reviews() %}{{ return(adapter.dispatch("with_reviews", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__with_reviews(relation, reviews, question, key=none, state_hash=none, name="review") -%}
{%- do hunch._require("key", key) -%}
with _named as (
    select *, {{ hunch._hidden_key("cast((" ~ key ~ ") as varchar)") }} as _review_row, {{ state_hash or "_review_row" }} as _review_text
    from {{ relation }}
),

_verdicts as (
    select
        {{ hunch._hidden_key("row_id") }} as verdict_row,
        {{ "state_hash" if state_hash else "verdict_row" }} as text,
        max(line) filter (answered) as last_line,
        max(line) filter (kind = 'contested') as settled_at,
        arg_max(struct_pack(label, verdict, kind := coalesce(kind, ''), drawn_from), line) filter (answered) as said,
        coalesce(
            arg_max(struct_pack(kind, drawn_from), line) filter (kind = 'audit' and answered),
            arg_max(struct_pack(kind := 'skipped', drawn_from), line) filter (kind = 'audit')
        ) as draw
    from (
        select *, verdict is distinct from 'skipped' as answered from {{ reviews }}
        union all by name
        select null::bigint as drawn_from where false
    )
    where qid = {{ hunch._text(question) }}
    group by all
),

_candidates as (
    select
        _review_row as _matched_row,
        _review_text as _matched_text,
        count(own.text) over copies = 0 and _review_row = min(_review_row) over copies as inherits,
        own.said is not null as has_own,
        if(own.said is null or latest.settled_at > own.last_line, latest.said, own.said) as said,
        own.draw as own_draw,
        latest.draw as any_draw
    from (select distinct _review_row, _review_text from _named where _review_text in (select text from _verdicts))
    inner join (
        select text, arg_max(said, last_line) as said, max(settled_at) as settled_at, min(draw) as draw
        from _verdicts
        group by text
    ) as latest on latest.text = _review_text
    left join _verdicts as own on own.verdict_row = _review_row and own.text = _review_text
    window copies as (partition by _review_text)
),

_matched as (
    select
        _matched_row,
        _matched_text,
        if(inherits, any_draw, own_draw) as draw,
        struct_pack(
            label := said.label,
            verdict := if(said is null, 'skipped', said.verdict),
            kind := coalesce((draw).kind, if(has_own or inherits, said.kind, 'same_text')),
            drawn_from := coalesce((draw).drawn_from, said.drawn_from)
        ) as _matched_verdict
    from _candidates
    where said is not null or draw is not null
)

select _named.* exclude (_review_row, _review_text), _matched_verdict as {{ name }}
from _named
left join _matched on _matched_row = _review_row and _matched_text = _review_text
{%- endmacro %}


{# The key as the review file has it: itself, unless reports show something else in its place. #}
{% macro _row_id(key, shown) -%}
    if({{ shown }} = {{ key }}, {{ key }}, {{ hunch._hidden_key(key) }})
{%- endmacro %}


{# A key that redaction masks is written to the file in this form, so keys are matched in it. #}
{% macro _hidden_key(key) -%}
    if(starts_with({{ key }}, 'sha256:'), {{ key }}, 'sha256:' || left(sha256({{ key }}), 16))
{%- endmacro %}


{# A struct that a model built for itself may lack the field. #}
{% macro _drawn_from(review) -%}
    if({{ review }} is null, null, (to_json({{ review }}) ->> 'drawn_from')::bigint)
{%- endmacro %}
