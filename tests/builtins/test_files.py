import errno
import os
import stat

import pytest

from tests.support.plans import cel, do, parallel, problems_of, run_plan, sequence

CALLS = {
    "read_file": {},
    "list_dir": {},
    "write_file": {"content": "changed"},
    "patch_file": {"old": "private", "new": "changed"},
}


async def call(tool, config=None, **args):
    return (await run_plan(do(f"executor.{tool}", args), config=config, journal=None)).result


@pytest.mark.parametrize("text", ["", "no newline", "a\r\nb\rc\n", "\ufeffbom", "nul\0 é 漢 🙂 \u2028", "$HOME {{x}}"])
async def test_text_goes_in_and_out_exactly(workspace, text):
    ran = await run_plan(sequence(do("write_file", {"path": "f", "content": text}), do("read_file", {"path": "f"})))
    assert (workspace / "f").read_bytes() == text.encode()
    assert ran.result.text == text


async def test_a_patch_changes_the_first_match_and_no_other_byte(workspace):
    (workspace / "f").write_bytes(b"\xef\xbb\xbfa.\r\na.\n")
    assert (await call("patch_file", path="f", old="a.", new="\\1")).ok
    assert (workspace / "f").read_bytes() == b"\xef\xbb\xbf\\1\r\na.\n"


async def test_a_listing_is_sorted_and_survives_a_name_that_is_not_utf8(workspace):
    (workspace / "z").mkdir()
    (workspace / ".hidden").touch()
    (workspace / os.fsdecode(b"caf\xe9")).touch()
    ran = await run_plan(do("list_dir"))
    assert ran.result.lines == ["dir z", "file .hidden", "file caf\\udce9"]


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("../workspace-2/f", "DENIED"),
        ("to_file", "DENIED"),
        ("to_dir/f", "DENIED"),
        ("to_dir/new", "DENIED"),
        ("dangling", "DENIED"),
        ("to_dir/..", "DENIED"),
        ("loop/../to_dir/f", None),
        ("loop/../to_dir", None),
    ],
)
async def test_no_path_leads_out_of_the_workspace(workspace, tool, path, kind):
    outside = workspace.with_name("workspace-2")
    outside.mkdir()
    (outside / "f").write_text("private")
    links = {"to_file": outside / "f", "to_dir": outside, "dangling": outside / "new", "loop": "loop"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    ran = await run_plan(do(tool, {"path": cel("input.path"), **CALLS[tool]}), {"path": path}, journal=None)
    assert (ran.state, ran.result.text) == ("failed", "")
    assert kind in (None, ran.result.failure.kind)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"f": "private"}


async def test_a_path_that_plainly_leaves_the_workspace_is_refused_by_the_check(workspace):
    (problem,) = await problems_of(do("write_file", {"path": str(workspace.parent / "f"), "content": ""}))
    assert problem.place == "args.path"
    assert "outside the workspace" in problem.message


async def test_a_symlink_inside_the_workspace_is_written_through(workspace):
    (workspace / "link").symlink_to("new")
    assert (await call("write_file", path=str(workspace / "link"), content="x")).ok
    assert (workspace / "link").is_symlink()
    assert (workspace / "new").read_text() == "x"


@pytest.mark.parametrize("tool", ["write_file", "patch_file"])
@pytest.mark.parametrize("mode", [0o600, 0o755])
async def test_a_file_keeps_its_mode(workspace, tool, mode):
    (workspace / "f").write_text("private")
    (workspace / "f").chmod(mode)
    assert (await call(tool, path="f", **CALLS[tool])).ok
    assert stat.S_IMODE((workspace / "f").stat().st_mode) == mode


@pytest.mark.parametrize("tool", ["write_file", "patch_file"])
async def test_a_failed_write_leaves_the_file_as_it_was(workspace, monkeypatch, tool):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (workspace / "f").write_text("private")
    monkeypatch.setattr(os, "fsync", full)
    result = await call(tool, path="f", **CALLS[tool])
    assert "No space left" in result.failure.message
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"f": "private"}


async def test_parallel_patches_of_one_file_all_land_however_it_is_spelt(workspace):
    (workspace / "f").write_text("".join(f"<{number}>" for number in range(40)))
    (workspace / "link").symlink_to("f")
    names = ["f", "./f", "link", str(workspace / "f")]
    patches = [do("patch_file", {"path": names[n % 4], "old": f"<{n}>", "new": f"[{n}]"}) for n in range(40)]
    assert (await run_plan(parallel(*patches))).state == "succeeded"
    assert (workspace / "f").read_text() == "".join(f"[{number}]" for number in range(40))


@pytest.mark.parametrize(
    ("tool", "args", "kind", "says"),
    [
        ("read_file", {"path": "missing"}, "TOOL_ERROR", "No such file"),
        ("read_file", {"path": "."}, "TOOL_ERROR", "Is a directory"),
        ("read_file", {"path": "pipe"}, "TOOL_ERROR", "Not a regular file"),
        ("read_file", {"path": "latin"}, "TOOL_ERROR", "not UTF-8"),
        ("read_file", {"path": "large"}, "UNKNOWN", "result_bytes"),
        ("read_file", {"path": "a\0b"}, "BAD_ARGUMENTS", "null"),
        ("read_file", {"path": "x" * 5000}, "TOOL_ERROR", "too long"),
        ("list_dir", {"path": "latin"}, "TOOL_ERROR", "Not a directory"),
        ("write_file", {"path": "missing/f", "content": ""}, "TOOL_ERROR", "mkdir"),
        ("write_file", {"path": "pipe", "content": ""}, "TOOL_ERROR", "Not a regular file"),
        ("patch_file", {"path": "dos", "old": "a\nb", "new": ""}, "TOOL_ERROR", "lines end in \\r\\n"),
        ("patch_file", {"path": "dos", "old": "z", "new": ""}, "TOOL_ERROR", "does not contain 'z'"),
    ],
)
async def test_a_failure_names_its_cause(workspace, tool, args, kind, says):
    os.mkfifo(workspace / "pipe")
    for name, content in {"latin": b"caf\xe9", "dos": b"a\r\nb", "large": b"x" * 1001}.items():
        (workspace / name).write_bytes(content)
    failure = (await call(tool, {"limits": {"result_bytes": 1000}}, **args)).failure
    assert failure.kind == kind
    assert says in failure.message + failure.hint
