import msgspec
import pytest

from planrun import ConfigError
from planrun._agents.models import (
    ModelSettings,
    RouterState,
    cool_down,
    decide,
    record,
    refund,
    reserve,
    reset,
    usage,
    with_environment,
)

NOW = 5e9
WINDOW = 18000


def pools(free="ABC", paid="P", limit=None, **more):
    def entries(names):
        return [{"name": name, "limit": limit} for name in names]

    return msgspec.convert({"free_pool": entries(free), "paid_pool": entries(paid)} | more, ModelSettings)


def stored(state):
    return msgspec.json.decode(msgspec.json.encode(state), type=RouterState)


def picks(settings, state, count, now=NOW):
    return "".join(reserve(settings, state, now, ()) or "-" for _ in range(count))


def used(settings, state, now=NOW):
    report = usage(settings, state, now)
    return [row["used"] for row in report["free_pool"] + report["paid_pool"]]


def test_a_fails_and_b_succeeds_so_the_next_pick_is_c():
    settings, state = pools(), RouterState()
    assert decide(settings, state, NOW) == {
        "model": "A",
        "tier": "free",
        "reason": "A is next in the free pool.",
        "switched": False,
        "available": True,
        "next_switch_at": NOW + WINDOW,
        "fallback_chain": ["B", "C", "P"],
        "laya_reason": "",
    }
    assert reserve(settings, state, NOW, ()) == "A"
    cool_down(settings, state, NOW, "A", None)
    assert reserve(settings, state, NOW, ["A"]) == "B"
    assert stored(state) == state
    assert used(settings, state) == [1, 1, 0, 0]
    assert decide(settings, stored(state), NOW)["model"] == "C"
    assert decide(settings, state, NOW + 299)["fallback_chain"] == ["B", "P"]
    assert decide(settings, state, NOW + 300)["fallback_chain"] == ["A", "B", "P"]


def test_asking_changes_nothing():
    settings, state = pools(), RouterState()
    picks(settings, state, 2)
    before = stored(state)
    decide(settings, state, NOW + WINDOW)
    usage(settings, state, NOW + WINDOW)
    assert state == before


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (pools("A"), "A" * 95 + "P" * 48 + "-"),
        (pools(limit=2, threshold_pct=100), "ABCABCPP-"),
        (pools("A", limit=0), "A" * 200),
        (pools("A", limit=-1), "A" * 200),
        (pools(unhealthy=["B"]), "ACAC"),
        (ModelSettings(), "-"),
    ],
    ids=["default limits", "ring", "zero", "negative", "unhealthy", "no pools"],
)
def test_the_order_and_number_of_calls(settings, expected):
    assert picks(settings, RouterState(), len(expected)) == expected


def test_the_paid_tier_is_left_when_a_free_model_recovers():
    settings, state = pools("A"), RouterState()
    cool_down(settings, state, NOW, "A", 10)
    assert decide(settings, state, NOW)["switched"]
    assert picks(settings, state, 2) + picks(settings, state, 1, NOW + 10) == "PPA"
    assert (state.tier, state.switch_count, state.last_switch_at) == ("free", 2, NOW + 10)


def test_each_window_runs_from_its_models_first_use():
    settings, state = pools("AB", "", limit=1), RouterState()
    assert picks(settings, state, 1, 0) + picks(settings, state, 1, 100) == "AB"
    decision = decide(settings, state, WINDOW - 1)
    assert (decision["available"], decision["model"], decision["fallback_chain"]) == (False, "", [])
    assert picks(settings, stored(state), 2, WINDOW) == "A-"


def test_fallback_follows_value_for_money_and_ends():
    free = [
        {"name": "A"},
        {"name": "B", "rank": 9},
        {"name": "C", "rank": 4, "price_per_call": 1},
        {"name": "D", "rank": 3, "price_per_1k": 0},
    ]
    settings, state, tried = pools(free_pool=free), RouterState(), []
    assert decide(settings, state, NOW)["fallback_chain"] == list("DCBP")
    while model := reserve(settings, state, NOW, tried):
        tried.append(model)
    assert tried == list("ADCBP")


def test_a_server_sets_the_cooldown_up_to_a_window_and_never_shortens_it():
    settings, state = pools("A", ""), RouterState()
    cool_down(settings, state, NOW, "A", 1e12)
    cool_down(settings, state, NOW, "A", 1)
    assert picks(settings, state, 1, NOW + WINDOW - 1) + picks(settings, state, 1, NOW + WINDOW) == "-A"


def test_recording_and_refunding():
    settings, state = pools(), RouterState()
    record(settings, state, NOW, "stranger")
    cool_down(settings, state, NOW, "stranger", None)
    refund(state, "stranger")
    assert state == RouterState()
    for model in "AAB":
        record(settings, state, NOW, model)
    for model in "ABB":
        refund(state, model)
    assert used(settings, state) == [1, 0, 0, 0]


def test_redefined_pools_keep_usage():
    state = RouterState()
    picks(pools(), state, 3)
    assert used(pools("Z", "C"), state) == [0, 1]
    assert picks(pools("Z", "C"), state, 1) == "Z"


def test_the_usage_report():
    settings, state = pools(free_pool=[{"name": "A", "limit": 1}, {"name": "B", "limit": 0}], paid=""), RouterState()
    picks(settings, state, 4)
    row = {"tier": "free", "window_start": NOW, "cooldown_until": 0}
    assert usage(settings, state, NOW) == {
        "window_seconds": WINDOW,
        "window_hours": 5,
        "threshold_pct": 95,
        "current_tier": "free",
        "current_model": "B",
        "cursor_model": "A",
        "last_pick": "B",
        "switch_count": 0,
        "last_switch_at": 0,
        "last_reason": "B is next in the free pool.",
        "total_used": 4,
        "paid_pool": [],
        "free_pool": [
            row
            | {"name": "A", "used": 1, "limit": 1, "remaining": 0, "usage_pct": 100, "share_pct": 25}
            | {"over_threshold": True, "exhausted": True},
            row
            | {"name": "B", "used": 3, "limit": 0, "remaining": -1, "usage_pct": 0, "share_pct": 75}
            | {"over_threshold": False, "exhausted": False},
        ],
    }


def test_only_a_hard_reset_forgets_the_tier():
    settings, state = pools(limit=1), RouterState()
    picks(settings, state, 4)
    reset(state, hard=False)
    assert (used(settings, state), state.tier, state.switch_count) == ([0, 0, 0, 0], "paid", 1)
    reset(state, hard=True)
    assert state == RouterState()


def test_the_environment():
    settings = pools(unhealthy=["A"])
    assert with_environment(settings, {"FIST_MODEL_MAX_RETRIES": " "}) == settings
    environ = {
        "FIST_MODEL_MAX_RETRIES": "0",
        "FIST_MODEL_COOLDOWN_SECS": "7",
        "FIST_OFM_UNHEALTHY_MODELS": " B,, C",
    }
    expected = pools(max_retries=0, cooldown_seconds=7, unhealthy=list("ABC"))
    assert with_environment(settings, environ) == expected
    assert (settings.has_pools, ModelSettings().has_pools) == (True, False)


@pytest.mark.parametrize("variable", ["FIST_MODEL_MAX_RETRIES", "FIST_MODEL_COOLDOWN_SECS"])
@pytest.mark.parametrize("text", ["junk", "-1", "nan"])
def test_a_bad_variable_is_named(variable, text):
    with pytest.raises(ConfigError, match=variable):
        with_environment(pools(), {variable: text})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"window_seconds": 0}, "window_seconds"),
        ({"threshold_pct": 101}, "threshold_pct"),
        ({"paid": "A"}, "'A' is in the pools more than once"),
        ({"free": " "}, "name"),
        ({"free_pools": []}, "free_pools"),
    ],
)
def test_bad_settings_are_refused(change, words):
    with pytest.raises(msgspec.ValidationError, match=words):
        pools(**change)
