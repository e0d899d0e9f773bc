{#
    One verdict on a multi's whole set, from those on its options. `answer` and `reviews` map each option to its struct.
    An option without a verdict keeps the key's gold. The row counts as audited only if every option was,
    and as skipped if any was.
#}
{% macro multi_review() %}{{ return(adapter.dispatch("multi_review", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__multi_review(answer, reviews, gold=none) -%}
    {%- set options = reviews | list -%}
    {%- set given -%}
        struct_pack(
            said := [{{ reviews.values() | join(", ") }}],
            answered := [{% for option in options %}({{ answer[option] }}).label = 'yes', {% endfor %}],
            keyed := {{ hunch.gold_options("null" if gold is none else gold, options) }}
        )
    {%- endset -%}
    {%- set applies -%}
        list_transform({{ hunch._texts(options) }}, lambda _name, _at: case
            when _each.said[_at].label is null then list_contains(_each.keyed, _name)
            when contains(_each.said[_at].label, '|') then _each.answered[_at]
            else {{ hunch._yes_or_no(hunch._cell("_each.said[_at].label")) }} = 'yes'
        end)
    {%- endset -%}
    {%- set answered = "list_bool_or([_one.verdict <> 'skipped' for _one in _each.said])" -%}
    {%- set verdict -%}
        case when list_count(_each.said) > 0 then struct_pack(
            label := case when list_count(_applies) = len(_applies) and {{ answered }}
                then coalesce(nullif(array_to_string(list_where({{ hunch._texts(options) }}, _applies), '|'), ''), '-')
            end,
            verdict := case
                when list_has_any([_one.verdict for _one in _each.said], ['ambiguous', 'needs_context']) then 'ambiguous'
                else if({{ answered }}, 'labeled', 'skipped')
            end,
            kind := case
                when list_contains([_one.kind for _one in _each.said], 'skipped') then 'skipped'
                else if(list_bool_and([_one.kind is not distinct from 'audit' for _one in _each.said]), 'audit', '')
            end,
            drawn_from := list_min([{{ hunch._drawn_from("_one") }} for _one in _each.said])
        ) end
    {%- endset -%}
    {{ hunch._let("_each", given, hunch._let("_applies", applies, verdict)) }}
{%- endmacro %}
