"""The three formulas for choosing an executor, as FIST-Mbt has them. A missing load is 0, and a missing trust 0.5."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Offers: TypeAlias = Mapping[str, Sequence[str]]
"""Each executor's abilities."""

_TAG = re.compile("[^,， 、]+")
_DEFAULT_TRUST = 0.5
_TRUST_BASIS = "Highest coverage, then highest trust, then lowest load, then name."
_AUCTION_BASIS = "score = bid x (1 - |bid - trust|) / (1 + load). Highest score, then name."


def split_need_tags(need: str) -> list[str]:
    return _TAG.findall(need)


def ability_coverage(ab: Sequence[str], need: Sequence[str]) -> float:
    """The share of the needed tags that are among the abilities."""
    abilities = set(ab)
    return sum(tag in abilities for tag in need) / len(need) if need else 0.0


def by_coverage(offers: Offers, need: str, load: Mapping[str, int]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = [
        {"name": name, "coverage": coverage, "load": load.get(name, 0), "abilities": list(offers[name])}
        for name, coverage in _coverages(offers, need).items()
    ]
    rows.sort(key=lambda row: (-row["coverage"], row["load"], row["name"]))
    return _ranking(need, "candidates", "best", rows)


def by_trust(offers: Offers, need: str, load: Mapping[str, int], trust: Mapping[str, float]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "coverage": coverage,
            "trust": trust.get(name, _DEFAULT_TRUST),
            "load": load.get(name, 0),
            "abilities": list(offers[name]),
        }
        for name, coverage in _coverages(offers, need).items()
    ]
    rows.sort(key=lambda row: (-row["coverage"], -row["trust"], row["load"], row["name"]))
    return _ranking(need, "candidates", "best", rows) | {"basis": _TRUST_BASIS}


def by_auction(
    offers: Offers, need: str, load: Mapping[str, int], trust: Mapping[str, float], bid: Mapping[str, float]
) -> dict[str, Any]:
    """An executor with no bid of its own bids its coverage."""
    rows = [
        _bidder(name, coverage, bid.get(name, coverage), trust.get(name, _DEFAULT_TRUST), load.get(name, 0))
        for name, coverage in _coverages(offers, need).items()
        if coverage > 0
    ]
    rows.sort(key=lambda row: (-row["score"], row["name"]))
    result = _ranking(need, "bids", "winner", rows)
    return result | {"basis": _AUCTION_BASIS, "note": _note(result["winner"])}


def _coverages(offers: Offers, need: str) -> dict[str, float]:
    tags = split_need_tags(need)
    return {name: ability_coverage(abilities, tags) for name, abilities in offers.items()}


def _ranking(need: str, all_key: str, first_key: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    first = rows[0] if rows else None
    return {"need": need, "parsed": split_need_tags(need), "count": len(rows), all_key: rows, first_key: first}


def _bidder(name: str, coverage: float, bid: float, trust: float, load: int) -> dict[str, Any]:
    bid = min(1.0, max(0.0, float(bid)))
    calibration = 1 - abs(bid - trust)
    # Load is not range-checked, and FIST-Mbt's division by zero gives infinity.
    idleness = math.inf if load == -1 else 1 / (1 + load)
    return {
        "name": name,
        "coverage": coverage,
        "bid": bid,
        "trust": trust,
        "calibration": calibration,
        "load": load,
        "overconfident": bid > trust,
        "score": bid * calibration * idleness,
    }


def _note(winner: dict[str, Any] | None) -> str:
    if winner is None:
        return "Nobody could bid: no executor has any of the needed abilities."
    if winner["overconfident"]:
        return f"{winner['name']} won, though it bid above its record and was discounted."
    return f"{winner['name']} won, with a bid that its record supports."
