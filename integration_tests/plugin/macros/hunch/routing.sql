{# Written by `hunch sync` from "hunch/routing". Commit it, and do not edit it. #}
{% macro routing() -%}
    {#-
        tone.polite (yes/no): Is it polite?
        (tests, metrics and examples: 697f72f69b0610bf)
    -#}
    {{ hunch.call("routing", "165467f606552614", ["body"], kwargs, varargs,
        "struct(\"tone\" struct(\"polite\" struct(\"label\" varchar, \"p\" double, \"route\" varchar, \"p_yes\" double)))") }}
{%- endmacro %}

{% macro routing_columns(answers="answers", prefix="") -%}
    {{ hunch._flat_columns(answers, prefix, [
        ["tone_polite", "(_hunch_answers).\"tone\".\"polite\".label"],
        ["tone_polite_p", "(_hunch_answers).\"tone\".\"polite\".p"],
        ["tone_polite_pyes", "(_hunch_answers).\"tone\".\"polite\".p_yes"],
    ]) }}
{%- endmacro %}
