{# The body of each `name_columns` macro that `hunch sync` writes. In `columns`, `_hunch_answers` is the struct. #}
{% macro _flat_columns(answers, prefix, columns) -%}
    {%- for name, sql in columns -%}
        {{ sql | replace("(_hunch_answers)", "(" ~ answers ~ ")") }} as "{{ (prefix ~ name) | replace('"', '""') }}"
        {{- ",\n    " if not loop.last -}}
    {%- endfor -%}
{%- endmacro %}
