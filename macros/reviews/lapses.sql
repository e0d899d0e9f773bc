{#
    Every row of `relation` with two structs: `name`, its verdict, and `name`_lapsed, one that names the row's key
    but was given on other text. `earlier` has the row's hashes under earlier forms of the spec, joined by spaces.
    One that ends in `?` counts only for a verdict with the row's key.
#}
{% macro _with_verdicts(relation, reviews, question, key, state_hash, earlier, name) -%}
    {%- set moved = hunch._moved_verdicts(relation, reviews, key, state_hash, earlier) -%}
    {%- set matched = hunch.with_reviews(relation, moved, question, key, state_hash, name) -%}
    select * replace (if({{ name }} is null and {{ state_hash }} is not null, {{ name }}_lapsed, null) as {{ name }}_lapsed)
    from ({{ hunch.with_reviews(
        "(" ~ matched ~ ")", "(from " ~ moved ~ " where not matched)", question, key, name=name ~ "_lapsed"
    ) }})
{%- endmacro %}


{# Verdicts under the hashes that their rows have today. One that is `matched` has such a row. #}
{% macro _moved_verdicts(relation, reviews, key, state_hash, earlier) -%}
(
    select distinct _given.* replace (coalesce(_now, _given.state_hash) as state_hash), _now is not null as matched
    from {{ reviews }} as _given
    left join (
        select
            {{ state_hash }} as _now,
            cast(({{ key }}) as varchar) as _row,
            unnest(string_split(concat_ws(' ', _now, nullif({{ earlier }}, '')), ' ')) as _was
        from {{ relation }}
        where _now is not null
    ) on rtrim(_was, '?') = _given.state_hash
        and (not ends_with(_was, '?') or {{ hunch._hidden_key("_row") }} = {{ hunch._hidden_key("_given.row_id") }})
)
{%- endmacro %}


{# How many rows with a verdict on a question are not to be found, by their text or by their key. #}
{% macro _rowless_verdicts(relation, reviews, question, key, state_hash, earlier) -%}
    select count(*) as verdicts from (
        select {{ hunch._hidden_key("row_id") }} as _row
        from {{ hunch._moved_verdicts(relation, reviews, key, state_hash, earlier) }}
        where qid = {{ hunch._text(question) }}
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
                ' lapsed when the text changed. Before that, ', _then.message,
                '. Run `hunch review` to give them again, or delete their lines from the review file.'
            )
            else _now.message || '; ' || {{ hunch._counted("_lapsed", "lapsed verdict") }}
        end as message
    )
    from ({{ checked }}) as _now, ({{ with_lapsed }}) as _then, ({{ lapsed }}) as _counted(_lapsed)
{%- endmacro %}
