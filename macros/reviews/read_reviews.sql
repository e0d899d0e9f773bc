{#
    A verdict file as a subquery, with `line` for its order. A line that cannot be gold stops the query.

    The text is split here because `read_csv` needs its delimiter and header in advance, or else guesses them and
    may skip lines. Spreadsheets change both, and Git mixes line ends.
#}
{% macro read_reviews() %}{{ return(adapter.dispatch("read_reviews", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__read_reviews(path) -%}
{%- set columns = ["qid", "row_id", "state_hash", "verdict", "label", "kind", "drawn_from", "shown", "reviewer"] -%}
{%- set cells -%}
(
    with _file as (
        select
            regexp_replace(ltrim(coalesce(any_value(content), ''), chr(65279)), '\r\n?', chr(10), 'g') as text,
            regexp_extract(text, '(?im)^.*(?:[,;\t|][ "]*state_hash|state_hash[ "]*[,;\t|]).*$') as header,
            case
                when count(*) = 0 then error({{ hunch._text("there is no file " ~ path) }})
                when header = '' and trim(text, ' ' || chr(10)) <> ''
                    then error({{ hunch._text(path ~ " is not a review file: no header names state_hash") }})
                else coalesce(nullif(regexp_extract(header, '(?i)state_hash[ "]*([,;\t|])', 1), ''), regexp_extract(header, '[,;\t|]'))
            end as delimiter
        from read_text({{ hunch._text(path | string | replace("[", "[[]") | replace("*", "[*]") | replace("?", "[?]")) }})
    ),

    _records as (
        select
            delimiter,
            '(?: *"(?:[^"]|"")*" *|[^\n' || delimiter || ']*)' as cell,
            len(string_split(text[:instr(text, header)], chr(10))) - 1 as titles,
            regexp_extract_all(text[instr(text, header):] || chr(10), '(?:' || cell || '[' || delimiter || '])*' || cell || '\n') as records
        from _file
        where delimiter <> ''
    ),

    _cells as (
        select
            titles + place as line,
            place,
            list_transform(
                regexp_extract_all(record[:-2] || delimiter, '(' || cell || ')[' || delimiter || ']', 1),
                lambda _text: if(regexp_full_match(_text, '(?s) *".*" *'), replace(trim(_text, ' ')[2:-2], '""', '"'), _text)
            ) as cells
        from (select * exclude (records), unnest(records) as record, generate_subscripts(records, 1) as place from _records)
    )

    select
        line,
        {%- for column in columns %}
        cells[list_position(names, '{{ column }}')] as {{ column }},
        {%- endfor %}
    from _cells, (
        {#- Under a header without `kind`, later lines may still end with one. #}
        select list_transform(cells, lambda _name: lower(trim(_name))) || ['kind'] as names from _cells where place = 1
    )
)
{%- endset -%}
{{ hunch._verdicts(cells) }}
{%- endmacro %}


{# The cells of a verdict file, tidied and checked. #}
{% macro _verdicts(cells) -%}
{%- set unlabelled = ["ambiguous", "needs_context", "skipped"] -%}
{%- set verdicts = ["labeled", "confirmed", "model_right", "key_right", "both_ok", "spec_right", "against_right"] + unlabelled -%}
(
    select * from (
        select
            line,
            {#- A key may start with a space, unless one follows every delimiter. #}
            {%- set key = "if(state_hash like ' %' and row_id like ' %', row_id[2:], row_id)" %}
            {%- for column, cell in [("qid", hunch._cell("qid")), ("row_id", key), ("label", "label")] %}
            {{ hunch._unescaped(cell) }} as {{ column }},
            {%- endfor %}
            {%- for column in ["state_hash", "verdict", "kind"] %}
            coalesce(lower({{ hunch._cell(column) }}), '') as {{ column }},
            {%- endfor %}
            try_cast(if(
                regexp_full_match(trim(drawn_from), '\d{1,3}(\D\d{3})+'), regexp_replace(drawn_from, '\D', '', 'g'), drawn_from
            ) as bigint) as drawn_from,
            coalesce(shown, '') as shown,
            {{ hunch._unescaped(hunch._cell("reviewer")) }} as reviewer
        from {{ cells }}
    )
    where case
        when qid || trim(row_id) || state_hash || verdict || trim(label) = '' then false
        {#- The header, which files that were joined end to end repeat. #}
        when state_hash = 'state_hash' then false
        when not list_contains({{ hunch._texts(verdicts) }}, verdict)
            then error('line ' || line || ' needs one of the verdicts {{ verdicts | join(", ") }}')
        when {{ hunch._cell("label") }} is null and not list_contains({{ hunch._texts(unlabelled) }}, verdict)
            then error('line ' || line || ' has no label')
        when qid = '' then error('line ' || line || ' has no qid')
        else true
    end
)
{%- endmacro %}


{# Undoes the apostrophe that keeps a spreadsheet from running the cell. #}
{% macro _unescaped(cell) -%}
    regexp_replace(coalesce({{ cell }}, ''), '^''(''*(?:[\t\r\n]| *[=@+-]))', '\1')
{%- endmacro %}
