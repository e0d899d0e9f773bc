{# Reading gold. Each macro gives the label that a cell means, or NULL when it means none. #}

{% macro _cell(value) -%}
    nullif(trim(cast(({{ value }}) as varchar), ' ' || chr(9) || chr(10) || chr(13) || chr(160)), '')
{%- endmacro %}


{% macro _yes_or_no(cell) -%}
    case lower({{ cell }})
        {%- for word in ["true", "yes", "1", "y", "t"] %} when '{{ word }}' then 'yes'{% endfor %}
        {%- for word in ["false", "no", "0", "n", "f"] %} when '{{ word }}' then 'no'{% endfor %}
        else case when regexp_full_match({{ cell }}, '[01]\.0+') then if({{ cell }} like '1%', 'yes', 'no') end
    end
{%- endmacro %}


{# `Top up` and `top-up` are how people type `top_up`. #}
{% macro _loosely(text) -%}
    regexp_replace(lower(nfc_normalize({{ text }})), '[\s\x{a0}_-]+', ' ', 'g')
{%- endmacro %}


{# A spelling that two labels share, such as `1` among `0:1` and `1:2`, means neither. #}
{% macro _one_of(cell, labels, levels=true) %}
    {%- set labels = labels | map("string") | list -%}
    {%- set by_case, by_words = {}, {} -%}
    {%- for label in labels -%}
        {%- set level, text = label[:1], label[2:] | trim -%}
        {%- set is_level = levels and level.isdigit() and label[1:2] == ":" -%}
        {%- set short = [level, level ~ ".0", text, level ~ ": " ~ text] if is_level else [] -%}
        {#- A spreadsheet saves `007` as `7`. -#}
        {%- set number = [label.lstrip("0") or "0"] if label.isdigit() else [] -%}
        {%- for spelling in ([label | trim] + short + number) | unique -%}
            {%- set words = (spelling | lower | replace("_", " ") | replace("-", " ")).split() | join(" ") -%}
            {%- do by_case.setdefault(spelling | lower, []).append(label) -%}
            {%- do by_words.setdefault(words, []).append([spelling, label]) -%}
        {%- endfor -%}
    {%- endfor -%}
    {%- set loose, strict = [], [] -%}
    {%- for found in by_words.values() -%}
        {%- for pair in found if by_case[pair[0] | lower] | length == 1 -%}
            {%- do (loose if found | length == 1 else strict).append(pair) -%}
        {%- endfor -%}
    {%- endfor -%}
    case
        when list_contains({{ hunch._texts(labels) }}, {{ cell }}) then {{ cell }}
        {%- for spelling, label in strict %}
        when lower({{ cell }}) = lower({{ hunch._text(spelling) }}) then {{ hunch._text(label) }}
        {%- endfor %}
        else list_extract({{ hunch._texts(loose | map("last")) }}::varchar[], list_position(
            list_transform({{ hunch._texts(loose | map("first")) }}::varchar[], lambda _spelling: {{ hunch._loosely("_spelling") }}),
            {{ hunch._loosely(cell) }}
        ))
    end
{%- endmacro %}


{% macro _spells(cell, label) -%}
    case
        when {{ hunch._loosely(cell) }} = {{ hunch._loosely(label) }} then true
        when regexp_matches({{ label }}, '^[0-9]:') then list_contains(
            [{{ label }}[1], {{ label }}[1] || '.0', lower({{ label }}[3:]), {{ label }}[1] || ': ' || lower({{ label }}[3:])],
            lower({{ cell }})
        )
        else false
    end
{%- endmacro %}


{# Without `labels`, gold that is not the answer's label is taken for some other label, and so is wrong. #}
{% macro _meant_label(cell, answer, labels) -%}
    case
        when {{ cell }} is null then null
        when {{ cell }} = {{ answer }}.label then {{ cell }}
        when {{ answer }}.p_yes is not null then {{ hunch._yes_or_no(cell) }}
        {%- if labels %}
        else {{ hunch._one_of(cell, labels) }}
        {%- else %}
        when {{ answer }}.label in ('yes', 'no') and {{ hunch._yes_or_no(cell) }} is not null
            then {{ hunch._yes_or_no(cell) }}
        {#- Where levels are themselves named by digits, a bare digit could be the number or the name. #}
        when regexp_full_match({{ answer }}.label, '[0-9]:[0-9]') and {{ answer }}.label[1] <> {{ answer }}.label[3]
            and regexp_full_match({{ cell }}, '[0-9](\.0)?') then null
        when {{ hunch._spells(cell, answer ~ ".label") }} then {{ answer }}.label
        when not contains({{ cell }}, '|') then lower({{ cell }})
        {%- endif %}
    end
{%- endmacro %}


{% macro _parts(cell, meaning_of_part) -%}
    list_transform(
        list_transform(string_split({{ cell }}, '|'), lambda _piece: {{ hunch._cell("_piece") }}),
        lambda _part: {{ meaning_of_part }}
    )
{%- endmacro %}


{# One unreadable part makes the whole cell unreadable. #}
{% macro _joined(parts) -%}
    case when list_count({{ parts }}) = len({{ parts }}) then array_to_string(list_sort(list_distinct({{ parts }})), '|') end
{%- endmacro %}


{% macro _option_set(cell, options) -%}
    case
        when {{ cell }} = '-' then '-'
        else {{ hunch._joined(hunch._parts(cell, hunch._one_of("_part", options, levels=false))) }}
    end
{%- endmacro %}
