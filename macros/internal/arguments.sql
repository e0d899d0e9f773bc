{# Turning a macro's arguments into SQL, and refusing bad ones. #}

{% macro _refuse(message) %}
    {%- do exceptions.raise_compiler_error("hunch: " ~ message) -%}
{% endmacro %}


{% macro _require(name, value) %}
    {%- if value is none or value | string | trim == "" -%}
        {%- do hunch._refuse("`" ~ name ~ "` is required.") -%}
    {%- endif -%}
{% endmacro %}


{% macro _text(value) -%}
    '{{ value | string | replace("'", "''") }}'
{%- endmacro %}


{% macro _texts(values) -%}
    [{% for value in values %}{{ hunch._text(value) }}{{ ", " if not loop.last }}{% endfor %}]
{%- endmacro %}


{# Text is accepted because env_var() gives text. #}
{% macro _share(name, value) %}
    {#- Jinja's `float` turns other text into 0, and dbt 2's takes no default. -#}
    {%- set parts = (value | string | trim | lower).split("e") -%}
    {%- set digits = [parts[0].replace(".", "", 1), parts[-1].lstrip("+-") if parts | length == 2 else "0"] -%}
    {%- set is_number = parts | length <= 2 and digits[0].isdigit() and digits[1].isdigit() -%}
    {%- if not is_number or not 0 <= value | string | trim | float <= 1 -%}
        {%- do hunch._refuse("`" ~ name ~ "` must be a number from 0 to 1, not " ~ value ~ ".") -%}
    {%- endif -%}
    '{{ value | string | trim | float }}'::double
{%- endmacro %}


{% macro _listed(value) %}
    {%- do return([] if value is none else [value] if value is string else value | list) -%}
{% endmacro %}


{# Each entry is a column, a struct's field or `expression as name`. #}
{% macro _groups(group_by_columns) %}
    {%- set groups = [] -%}
    {%- for column in hunch._listed(group_by_columns) -%}
        {%- set words = column.rsplit(none, 2) -%}
        {%- set aliased = words | length == 3 and words[1] | lower == "as" and ")" not in words[2] -%}
        {%- set name = (words[2] if aliased else column.split(".")[-1]) | trim | replace('"', "") -%}
        {%- do groups.append({"sql": words[0] if aliased else column, "name": name, "quoted": '"' ~ name ~ '"'}) -%}
    {%- endfor -%}
    {%- do return(groups) -%}
{% endmacro %}


{# Groups travel as one struct, so that their names cannot collide with the columns worked out on the way. #}
{% macro _pack_groups(group_by_columns) %}
    {%- for group in hunch._groups(group_by_columns) -%}
        {{ "struct_pack(" if loop.first }}g{{ loop.index }} := ({{ group.sql }}){{ ")" if loop.last else ", " }}
    {%- else -%}
        0
    {%- endfor -%}
{% endmacro %}


{% macro _unpack_groups(packed, group_by_columns, beside) %}
    {%- do hunch._refuse_clashes(group_by_columns, beside) -%}
    {%- for group in hunch._groups(group_by_columns) -%}
        {{ packed }}.g{{ loop.index }} as {{ group.quoted }},
    {% endfor -%}
{% endmacro %}


{# DuckDB renames the second of two columns with one name, and a test would then read the wrong one. #}
{% macro _refuse_clashes(group_by_columns, taken) %}
    {%- for group in hunch._groups(group_by_columns) if group.name | lower in taken -%}
        {%- do hunch._refuse(
            "the result has its own column `" ~ group.name ~ "`. In group_by_columns, write `"
            ~ group.sql ~ " as another_name`."
        ) -%}
    {%- endfor -%}
{% endmacro %}


{# Evaluates `body` with `value` bound to a name. Repeating `value` instead would make nested SQL huge. #}
{% macro _let(name, value, body) -%}
    list_transform([{{ value }}], lambda {{ name }}: {{ body }})[1]
{%- endmacro %}
