from random import Random

from benchmarks.routing import SEEDS, simulate
from planrun._agents.learning import Candidate, Evidence, learn, rank
from tests.support.programs import ROOT

PAIR = [Candidate("a", 1.0, 0), Candidate("b", 1.0, 0)]


def taught(*lessons):
    """Each lesson is twenty like results: the executor, the ability, whether it passed, and its cost."""
    evidence = Evidence()
    for name, ability, passed, cost in lessons:
        for _ in range(20):
            learn(evidence, name, [ability], passed, cost)
    return evidence


def best(evidence, ability, random=None):
    return rank(evidence, PAIR, [ability], random)[0][0]


def test_trust_is_for_each_ability():
    evidence = taught(("a", "sql", True, 0), ("a", "docs", False, 0), ("b", "sql", False, 0), ("b", "docs", True, 0))
    assert (best(evidence, "sql"), best(evidence, "docs")) == ("a", "b")


def test_a_newcomer_is_tried_beside_a_perfect_record():
    evidence, random = taught(("a", "sql", True, 0)), Random(0)
    assert 2 <= [best(evidence, "sql", random) for _ in range(100)].count("b") <= 25


def test_recent_results_outweigh_old_ones():
    evidence = taught(("a", "sql", True, 0), ("b", "sql", False, 0), ("a", "sql", False, 0), ("b", "sql", True, 0))
    assert best(evidence, "sql") == "b"


def test_between_equals_the_cheaper_wins():
    assert best(taught(("b", "sql", True, 0.1), ("a", "sql", True, 1.0)), "sql") == "b"


def test_the_simulation_gives_the_published_figures_and_learning_comes_near_the_oracle():
    passed = {strategy: sum(counts) for strategy, counts in simulate(1000, SEEDS).items()}
    page = (ROOT / "docs/routing.md").read_text()
    for strategy, total in passed.items():
        assert f"| {strategy} | {total / len(SEEDS):,.1f} | {total / passed['oracle']:.1%} |" in page
    assert passed["learning"] >= 0.95 * passed["oracle"]
    assert passed["learning"] > max(passed[other] for other in ("coverage", "trust", "auction"))
