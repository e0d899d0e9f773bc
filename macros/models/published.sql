{#
    Reading the answers that `hunch fill` has published, for a dbt that has no plugin.

    In `.hunch/published/<target>/`, a JSON file describes each function and each spec test, and names a Parquet file
    that is keyed by a hash of a row's text. The JSON also has a digest of the files that it was worked out from, so
    plain SQL can tell when a spec has been edited since.
#}
{% macro _published_folder() %}
    {%- do return(hunch._project_folder() ~ "/.hunch/published/" ~ target.name) -%}
{% endmacro %}


{% macro _project_folder() %}
    {%- do return(invocation_args_dict.get("project_dir") or ".") -%}
{% endmacro %}


{# The named JSON file's content, or none. #}
{% macro _read_published(name) %}
    {%- set found = run_query(
        "select content from read_text(" ~ hunch._text(hunch._published_folder() ~ "/" ~ name ~ ".json") ~ ")"
    ).rows -%}
    {%- do return(fromjson(found[0][0]) if found | length else none) -%}
{% endmacro %}


{% macro _is_current(published) %}
    {%- set digest = run_query(hunch._files_digest(hunch._project_folder(), published["watched"])).rows[0][0] -%}
    {%- do return(digest == published["digest"]) -%}
{% endmacro %}


{% macro _files_digest(folder, patterns) -%}
    select 'md5:' || coalesce(md5(string_agg(file, '' order by file)), '')
    from (
        select parse_filename(filename) || md5(content) as file
        from read_blob([
            {%- for pattern in patterns -%}
                {{ hunch._text(pattern if pattern[0] == "/" or pattern[1:2] == ":" else folder ~ "/" ~ pattern) }},
            {%- endfor -%}
        ])
    )
{%- endmacro %}


{# The lengths keep NULL apart from empty text, and one value's end from the next one's start. #}
{% macro _published_key(values) -%}
    md5_number(concat(
        {%- for value in values -%}
            strlen(({{ value }})::varchar), ':', ({{ value }})::varchar{{ ", " if not loop.last }}
        {%- endfor -%}
    ))
{%- endmacro %}


{# NULL only if the row is missing, since the value is wrapped. Parquet has no 128-bit integer, so the key is halved. #}
{% macro _published_row(file, values) -%}
    (
        select struct_pack(found := _hunch_value) from read_parquet({{ hunch._text(file) }})
        where (_hunch_high::uhugeint << 64) + _hunch_low = {{ hunch._published_key(values) }}
    )
{%- endmacro %}


{#
    A call's SQL without the plugin. The comment in front of it is for `judged_rows`.

    Missing answers are an error when a row needs them and not before, so `compile` and `--empty` work unfilled.
#}
{% macro _published_call(judgment, stamp, result_type, values) %}
    {%- set filling = var("hunch_filling", {}).get(judgment) -%}
    {%- if not filling and var("hunch_filling", none) is not none -%}
        {%- do hunch._refuse(
            "there is no spec for the macro " ~ judgment ~ ". Put it in hunch/, or list it under `specs` in profiles.yml."
        ) -%}
    {%- endif -%}
    {%- set published = filling or hunch._read_published(judgment) -%}
    {%- set problem = "has no published answer for a row. Run `hunch fill` with this command's selection and flags." -%}
    {%- set unusable = none -%}
    {%- if not published -%}
        {%- set unusable = "has no published answers for the target " ~ target.name ~ ". Run `hunch fill`, or add "
            ~ "`module: dbt_hunch` under `plugins` in profiles.yml." -%}
    {%- elif published["stamp"] != stamp -%}
        {%- set unusable = "has changed. Run `hunch sync`, and then `hunch fill`." -%}
    {%- elif not filling and not hunch._is_current(published) -%}
        {%- set unusable = "was published before its spec or profiles.yml was last edited. Run `hunch fill`." -%}
    {%- endif -%}
    {%- if unusable and (filling or not result_type) -%}
        {%- do hunch._refuse("the macro " ~ judgment ~ " is out of date. To update it, run `hunch sync`.") -%}
    {%- elif unusable -%}
        {%- set published = {"type": result_type} -%}
        {%- set row = "null::struct(found " ~ result_type ~ ")" -%}
    {%- elif filling -%}
        {#- In the same expression as the lookup, so that DuckDB evaluates it for the same rows. -#}
        {%- set row = 'struct_pack(found := "' ~ judgment ~ '"(' ~ values | join(", ") ~ "))" -%}
    {%- else -%}
        {%- set row = hunch._published_row(hunch._published_folder() ~ "/" ~ published["file"], values) -%}
    {%- endif -%}
    {#- Rows enter and leave a sample as the table grows, so `judged_rows` must copy no answers then. -#}
    {%- set salt = " || '" ~ invocation_id ~ "'" if published.get("sample") else "" -%}
    {%- set about = {
        "type": published["type"],
        "today": published.get("fingerprint"),
        "on_change": published.get("on_change", []),
        "fingerprint": "null::varchar" if unusable else
            "'" ~ published["fingerprint"] ~ "' || md5(to_json([(" ~ values | join(")::varchar, (") ~ ")::varchar])::varchar" ~ salt ~ ")",
    } -%}
    {%- do return(
        "/* hunch: " ~ tojson(about) | replace("*", "\\u002a") ~ " */ ((coalesce(" ~ row ~ ", error("
        ~ hunch._text("hunch: " ~ judgment ~ " " ~ (unusable or problem)) ~ "))).found)"
    ) -%}
{% endmacro %}


{# The plan that `hunch fill` wrote for the running spec test, or one with a `problem`. #}
{% macro _published_plan(request) %}
    {%- set published = hunch._read_published("test-" ~ local_md5(model.unique_id)) -%}
    {%- set function = hunch._read_published(published["function"]) if published else none -%}
    {%- if not function or [published["judgment"], published["answers"]] != [request["judgment"], request["answers"]] -%}
        {%- do return({"problem": "this test is not published. Run `hunch fill` with a selection that includes it."}) -%}
    {%- elif function["fingerprint"] != published["fingerprint"] or not hunch._is_current(published) -%}
        {%- do return({"problem": "the spec, its reviews or its engine changed after this test was published. Run `hunch fill`."}) -%}
    {%- endif -%}
    {%- set file = hunch._text(hunch._published_folder() ~ "/" ~ published["file"]) -%}
    {%- set sql = published["sql"] | replace("'_hunch_published_file'", file) | replace("_hunch_tested_relation", request["relation"]) -%}
    {%- do return({"sql": sql, "notes": published["notes"]}) -%}
{% endmacro %}
