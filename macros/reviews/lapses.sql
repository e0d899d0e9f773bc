{#
    Every row of `relation` with two structs: `name`, its verdict, and `name`_lapsed, a verdict that seems to be the
    row's but cannot be relied on. `earlier` has the row's hashes under earlier forms of the spec, joined by spaces.
    A hash that ends in `?` covers only part of the text, so the key must agree too.
#}
{% macro _with_verdicts(relation, reviews, question, key, state_hash, earlier, name) -%}
    {%- set moved = hunch._moved_verdicts(relation, reviews, key, state_hash, earlier) -%}
    {%- set matched = hunch.with_reviews(relation, "(from " ~ moved ~ " where matched)", question, key, state_hash, name) -%}
    {#- Skipping a row does not clear its lapsed verdict. -#}
    {%- set only_skipped = name ~ ".verdict = 'skipped' and " ~ name ~ "_lapsed.verdict <> 'skipped'" -%}
    select * replace (
        if({{ only_skipped }}, null, {{ name }}) as {{ name }},
        if(({{ name }} is null or {{ only_skipped }}) and {{ state_hash }} is not null, {{ name }}_lapsed, null) as {{ name }}_lapsed
    )
    from ({{ hunch.with_reviews(
        "(" ~ matched ~ ")", "(from " ~ moved ~ " where not matched)", question, key, name=name ~ "_lapsed"
    ) }})
{%- endmacro %}


{#
    Verdicts under the hashes that their rows have today. One that is not `matched` has lapsed, and takes the key of
    each row that has its text or, failing that, the key whose leading zeros a spreadsheet removed.
#}
{% macro _moved_verdicts(relation, reviews, key, state_hash, earlier) -%}
(
    with _rows as (
        select {{ state_hash }} as _now, cast(({{ key }}) as varchar) as _row, nullif({{ earlier }}, '') as _before
        from {{ relation }}
        where _now is not null
    ),

    _found as (
        select
            _given.*, _now, _row,
            coalesce({{ hunch._hidden_key("_row") }} = {{ hunch._hidden_key("row_id") }}, false) as _is_own,
            _now is not null and not orphaned and (_is_own or not ends_with(_was, '?')) as matched
        from {{ reviews }} as _given
        left join (select _now, _row, unnest(string_split(concat_ws(' ', _now, _before), ' ')) as _was from _rows)
            on rtrim(_was, '?') = _given.state_hash
    )

    select distinct
        qid, verdict, label, drawn_from, orphaned, matched,
        if(matched, _now, state_hash) as state_hash,
        if(matched, row_id, coalesce(_row, _padded, row_id)) as row_id,
        {#- A copy of the drawn row's text is no audit, and yields to a verdict of its own. #}
        if(not matched and not _is_own and bool_or(_is_own) over same_line, 'same_text', kind) as kind,
        if(matched or _is_own, line, line - 1e9::bigint) as line
    from _found
    left join (
        select ltrim(_row, '0') as _bare, min(_row) as _padded from _rows group by _bare having bool_and(_row like '0%')
    ) on _bare = ltrim(row_id, '0') and row_id <> ''
    window same_line as (partition by qid, _found.line, orphaned, _found.state_hash)
    qualify matched or not bool_or(matched) over same_line
)
{%- endmacro %}


{# How many rows with a verdict on a question are not to be found, by their text or by their key. #}
{% macro _rowless_verdicts(relation, reviews, question, key, state_hash, earlier) -%}
    select count(*) as verdicts from (
        select {{ hunch._hidden_key("row_id") }} as _row
        from {{ hunch._moved_verdicts(relation, reviews, key, state_hash, earlier) }}
        where qid = {{ hunch._text(question) }} and not orphaned
        group by _row
        having not bool_or(matched)
        except
        select {{ hunch._hidden_key("cast((" ~ key ~ ") as varchar)") }} from {{ relation }} where {{ state_hash }} is not null
    )
{%- endmacro %}


{#
    A check that passes only if it also would with the lapsed verdicts in force. `checked` and `with_lapsed` are the
    two checks, and `lapsed` counts the rows on which their gold differs.
#}
{% macro _despite_lapses(checked, with_lapsed, lapsed) -%}
    select _now.* replace (
        _now.passed and _then.passed as passed,
        case
            when _lapsed = 0 then _now.message
            when _now.passed and not _then.passed then concat(
                _now."check", ' is met only because ', {{ hunch._counted("_lapsed", "verdict") }},
                ' lapsed when the text, a key or a name changed. Before that, ', {{ hunch._without_remedy("_then.message") }},
                '. Run `hunch review` to give them again, or delete their lines from the review file.'
            )
            else concat(
                {{ hunch._without_remedy("_now.message") }}, '; ', {{ hunch._counted("_lapsed", "lapsed verdict") }},
                _now.message[length({{ hunch._without_remedy("_now.message") }}) + 1:]
            )
        end as message
    )
    from ({{ checked }}) as _now, ({{ with_lapsed }}) as _then, ({{ lapsed }}) as _counted(_lapsed)
{%- endmacro %}
