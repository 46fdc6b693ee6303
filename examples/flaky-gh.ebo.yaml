schemaVersion: "2.0"
scenario: flaky-gh
config: {harness: [claude, codex]}
command_mocks:
  - name: gh
    responses:
      - args: [pr, list]
        sequence:
          - {stderr: HTTP 502, exit_code: 1}
          - {stdout: "[]"}
tasks:
  - id: retries-once
    inputs: {prompt: Save the open pull requests to prs.json.}
    script:
      - shell: gh pr list
      - shell: gh pr list > prs.json
      - say: Saved.
    graders:
      - {type: file, config: {must_exist: [prs.json]}}
      - {type: recovery, config: {dependency: gh, verdict: recovered}}
