from tests.support.programs import ROOT, planrun
from tests.test_docs import blocks, commands_in


def test_the_example_charges_each_customer_once_and_refunds_them(workspace):
    page = [ROOT / "docs/amending.md"]
    (plan,) = blocks("yaml", page)
    (workspace / "plan.yaml").write_text(plan)
    (workspace / "fixed.yaml").write_text(plan.replace("mial", "mail"))
    assert [planrun(*words).returncode for words in commands_in(blocks("sh", page)[0])] == [1, 0, 0, 0]
    names = ["ann", "bob", "cy"]
    assert (workspace / "mails.txt").read_text().split() == [f"{name}@example.com" for name in names]
    charges = [f"charge {name}" for name in names]
    assert (workspace / "ledger").read_text().splitlines() == charges + [f"refund ch-{name}" for name in names[::-1]]
