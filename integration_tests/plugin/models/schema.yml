version: 2

models:
  - name: triaged
    data_tests:
      - hunch.spec_tests:
          name: triage_spec
          arguments: {judgment: triage, answers: answers}
  - name: followed_up
    columns:
      - name: answers
        data_tests:
          - hunch.spec_tests:
              name: followup_spec
              arguments: {judgment: followup}
  - name: routed
    data_tests:
      - hunch.spec_tests:
          name: tone_spec
          arguments: {judgment: tone, answers: answers}
  - name: live
    columns:
      - name: urgent
        data_tests:
          - not_null: {name: live_is_answered, config: {tags: [refused]}}

unit_tests:
  - name: pages_with_answers_supplied
    model: pages
    config: {tags: [plugin]}
    overrides:
      macros:
        triage: "{'urgent': hunch_answer(if(id = 1, 'yes', 'no'), p := 0.9)}"
    given: &two_rows
      - input: ref('staged')
        rows: [{id: 1, subject: a, body: b}, {id: 2, subject: c, body: d}]
    expect:
      rows: [{id: 1}]
  - name: kept_up_with_answers_supplied
    model: kept_up
    overrides:
      macros:
        is_incremental: false
        triage: "{'urgent': {'label': 'yes'}}"
    given: *two_rows
    expect:
      rows: [{id: 1}, {id: 2}]
  - name: live_without_answers
    model: live
    config: {tags: [refused]}
    given: *two_rows
    expect:
      rows: [{id: 1, urgent: "yes"}]
