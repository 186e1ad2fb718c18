import json
from pathlib import Path

from planrun._faces.cli.display.tree import Tree
from planrun._service.opening import open_records
from tests.support.plans import cel, do, for_each, sequence
from tests.support.programs import planrun


def note(text, **keys):
    return do("run_command", {"argv": ["sh", "-c", 'echo "$0" | tee -a log', cel(text)]}, **keys)


def billing(key, first):
    customers = [{"name": name, "mail": f"{name}@"} for name in ("ann", "bob", "cy")]
    charge = note("'charge ' + item.name", op_id=f"charge_{key}", undo=note("'refund ' + item.name"))
    charges = for_each(charge, in_=customers, result="item", bind="paid")
    return sequence(first, charges, for_each(note(f"'mail ' + item.{key}", op_id="mail"), in_=cel("paid.data")))


def drawn(capsys, state):
    with open_records(None) as records:
        Tree(records.view("r"), live=False).finish(state)
    return capsys.readouterr().out


def test_a_misspelt_key_is_mended_and_the_run_is_undone(capsys):
    failed = planrun("run", "-", "--run-id", "r", plan=billing("mial", do("list_dir", op_id="ls")))
    assert "planrun resume r --plan FILE" in failed.stdout
    Path("fixed.json").write_text(json.dumps(billing("mail", do("read_file", {"path": "log"}))))
    amended = planrun("resume", "r", "--plan", "fixed.json").stdout
    assert Path("log").read_text().split()[::2] == ["charge"] * 3 + ["mail"] * 3
    assert "Revision 1 reused 3 steps." in amended
    assert "not used:\n  ls (revision 0)" in amended
    assert "undo_" not in failed.stdout + amended
    assert drawn(capsys, "succeeded").count("  reused") == 3

    undone, no_undo = planrun("undo", "r").stdout.split("Run r was undone.")[1].split("Done, with no undo:")
    assert (undone.count("charge_mail["), no_undo.count("mail[")) == (3, 3)
    tree = drawn(capsys, "undone")
    assert (tree.count("reused, undone"), tree.count("undoes charge_mail[")) == (3, 3)
