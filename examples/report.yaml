# planrun run examples/report.yaml --mcp examples/mcp.json --input repo=.
op: sequence
description: Report on a repository
children:
  - op: parallel
    description: Gather the facts
    children:
      - {op: do, op_id: log, cap: git.git_log, args: {repo_path: {$cel: input.repo}, max_count: 3}, bind: log}
      - {op: do, op_id: status, cap: git.git_status, args: {repo_path: {$cel: input.repo}}, bind: status}
      - op: for_each
        in: [UTC, Asia/Tokyo, America/New_York]
        as: zone
        max_parallel: 3
        children:
          - {op: do, op_id: clock, cap: time.get_current_time, args: {timezone: {$cel: zone}}, bind: now}
        result: zone + ' ' + now.data.datetime
        bind: clocks
  - op: do
    op_id: write
    cap: executor.write_file
    args:
      path: report.md
      content:
        $cel: "['# Report', clocks.data.join('\\n'), status.text, log.text].join('\\n\\n')"
    bind: written
result:
  clocks: {$cel: clocks.data}
  report: {$cel: written.text}
