{# The hash that ties a verdict to its text. `state` is one column, a list of them, or a map from name to SQL. #}
{% macro state_hash() %}{{ return(adapter.dispatch("state_hash", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__state_hash(state) -%}
    left(sha256(
        {%- if state is string -%}
            {{ hunch._json_text(state) }}
        {%- else -%}
            '{'
            {%- for name in state %}
            || {{ "', ' || " if not loop.first }}to_json({{ hunch._text(name) }})::varchar || ': '
            || {{ hunch._json_text(state[name] if state is mapping else '"' ~ name | replace('"', '""') ~ '"') }}
            {%- endfor %} || '}'
        {%- endif -%}
    ), 16)
{%- endmacro %}


{# The hash covers lower-case escapes, and DuckDB writes upper-case. A literal backslash is set aside meanwhile. #}
{% macro _json_text(value) -%}
    {%- set text = "replace(replace(coalesce(cast((" ~ value ~ ") as varchar), ''), chr(13) || chr(10), chr(10)), chr(13), chr(10))" -%}
    {%- set json = "to_json(" ~ text ~ ")::varchar" -%}
    {%- set codes = ["0B", "0E", "0F", "1A", "1B", "1C", "1D", "1E", "1F"] -%}
    if(
        regexp_matches(cast(({{ value }}) as varchar), '[\x0b\x0e-\x1f]'),
        replace({{ "replace(" * codes | length }}replace({{ json }}, '\\', chr(1))
            {%- for code in codes %}, '\u00{{ code }}', '\u00{{ code | lower }}'){% endfor %}, chr(1), '\\'),
        {{ json }}
    )
{%- endmacro %}
