# planrun run examples/wait-and-clean-up.yaml
# Press Ctrl-C while it waits: the file is still removed.
op: sequence
description: Wait for a file, and clean up whatever happens
children:
  - op: parallel
    fail_fast: true
    children:
      - {op: do, op_id: prepare, cap: executor.run_command, args: {command: "sleep 2; printf ready > new.tmp; mv new.tmp ready.tmp"}}
      - op: do
        op_id: wait
        cap: executor.read_file
        args: {path: ready.tmp}
        until: result.ok
        every: 200ms
        timeout: 1m
        bind: file
result: file.text
finally:
  - {op: do, op_id: tidy, cap: executor.run_command, args: {argv: [rm, -f, new.tmp, ready.tmp]}}
