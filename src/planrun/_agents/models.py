"""The model router: pools, quota windows, cooldown and fallback. The caller gives the time and keeps the state."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Struct

from planrun._plan.errors import ConfigError
from planrun._plan.settings import Seconds

Tier: TypeAlias = Literal["free", "paid"]
_Amount = Annotated[float, Meta(ge=0, le=1e9)]

_DEFAULT_LIMITS: dict[Tier, int] = {"free": 100, "paid": 50}
_NUMBER_VARIABLES = {"FIST_MODEL_MAX_RETRIES": "max_retries", "FIST_MODEL_COOLDOWN_SECS": "cooldown_seconds"}


class PoolEntry(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"\S")]
    limit: int | None = None
    """Calls in a window: 100 for a free model and 50 for a paid one, unless set. 0 or less is no limit."""
    lane: str = ""
    """FIST-Mbt's label. It has no effect."""
    rank: _Amount | None = None
    price_per_call: _Amount | None = None
    price_per_1k: _Amount | None = None


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True):
    window_seconds: Seconds = 18000
    threshold_pct: Annotated[float, Meta(gt=0, le=100)] = 95
    free_pool: list[PoolEntry] = []
    paid_pool: list[PoolEntry] = []
    max_retries: Annotated[int, Meta(ge=0)] = 1
    """How many more models to try after the first."""
    cooldown_seconds: _Amount = 300
    unhealthy: list[str] = []

    def __post_init__(self) -> None:
        for name, times in Counter(entry.name for entry in self.free_pool + self.paid_pool).items():
            if times > 1:
                raise ValueError(f"The model {name!r} is in the pools more than once")

    @property
    def has_pools(self) -> bool:
        return bool(self.free_pool or self.paid_pool)


class Quota(Struct, omit_defaults=True):
    used: int = 0
    window_start: float | None = None
    cooldown_until: float = 0.0


class RouterState(Struct, omit_defaults=True):
    quotas: dict[str, Quota] = {}
    """By name, so that a model keeps its usage and cooldown when the pools are redefined."""
    tier: Tier = "free"
    cursors: dict[Tier, int] = {}
    last_pick: str = ""
    last_reason: str = ""
    switch_count: int = 0
    last_switch_at: float = 0.0


class _Model(NamedTuple):
    """A pool's entry as it stands at one moment."""

    entry: PoolEntry
    tier: Tier
    position: int
    limit: int
    quota: Quota
    over_threshold: bool
    admitted: bool


def with_environment(settings: ModelSettings, environ: Mapping[str, str]) -> ModelSettings:
    """FIST-Mbt's variables win over the config, except that unhealthy models add up."""
    document = msgspec.to_builtins(settings)
    names = environ.get("FIST_OFM_UNHEALTHY_MODELS", "").split(",")
    document["unhealthy"] += filter(None, map(str.strip, names))
    for variable, key in _NUMBER_VARIABLES.items():
        if text := environ.get(variable, "").strip():
            try:
                document[key] = getattr(msgspec.convert({key: text}, ModelSettings, strict=False), key)
            except msgspec.ValidationError:
                raise ConfigError(f"{variable} is {text!r}. It must be a whole number, 0 or more.") from None
    return msgspec.convert(document, ModelSettings)


def decide(settings: ModelSettings, state: RouterState, now: float) -> dict[str, Any]:
    """What `reserve` would pick, and the models that would follow it. Nothing changes."""
    models = _models(settings, state, now)
    pick = _pick(models, state)
    return {
        "model": pick.entry.name if pick else "",
        "tier": pick.tier if pick else state.tier,
        "reason": _reason(pick, state) if pick else _why_none(settings),
        "switched": pick is not None and pick.tier != state.tier,
        "available": pick is not None,
        "next_switch_at": now + settings.window_seconds,
        "fallback_chain": [model.entry.name for model in _chain(models) if model is not pick],
        "laya_reason": "",
    }


def reserve(settings: ModelSettings, state: RouterState, now: float, tried: Collection[str]) -> str | None:
    """Count one call, before it is made: on the pick, or after a failure on the first of the chain not yet tried."""
    models = [model for model in _models(settings, state, now) if model.entry.name not in tried]
    pick = next(iter(_chain(models)), None) if tried else _pick(models, state)
    if pick is None:
        return None
    _count(state, now, pick)
    return pick.entry.name


def record(settings: ModelSettings, state: RouterState, now: float, model: str) -> None:
    """Count a call that was made without a reservation. A name outside the pools is not counted."""
    for each in _models(settings, state, now):
        if each.entry.name == model:
            _count(state, now, each)


def refund(state: RouterState, model: str) -> None:
    """Give back a reserved call that never reached the model."""
    if (quota := state.quotas.get(model)) and quota.used:
        quota.used -= 1
        if not quota.used:
            quota.window_start = None


def cool_down(settings: ModelSettings, state: RouterState, now: float, model: str, seconds: float | None) -> None:
    """`seconds` is the server's own wish, which is heeded for one window at most."""
    if any(entry.name == model for entry in settings.free_pool + settings.paid_pool):
        wait = settings.cooldown_seconds if seconds is None else min(seconds, settings.window_seconds)
        quota = state.quotas.setdefault(model, Quota())
        quota.cooldown_until = max(quota.cooldown_until, now + wait)


def usage(settings: ModelSettings, state: RouterState, now: float) -> dict[str, Any]:
    models = _models(settings, state, now)
    total = sum(model.quota.used for model in models)
    pick = _pick(models, state)
    ring = _ring(models, state, state.tier)
    return {
        "window_seconds": settings.window_seconds,
        "window_hours": settings.window_seconds / 3600,
        "threshold_pct": settings.threshold_pct,
        "current_tier": state.tier,
        "current_model": pick.entry.name if pick else "",
        "cursor_model": ring[0].entry.name if ring else "",
        "last_pick": state.last_pick,
        "switch_count": state.switch_count,
        "last_switch_at": state.last_switch_at,
        "last_reason": state.last_reason,
        "total_used": total,
        "free_pool": [_row(model, total) for model in models if model.tier == "free"],
        "paid_pool": [_row(model, total) for model in models if model.tier == "paid"],
    }


def reset(state: RouterState, hard: bool) -> None:
    """Clear usage and cooldowns. A hard reset clears the rest too."""
    fresh = RouterState()
    for name in state.__struct_fields__ if hard else ("quotas",):
        setattr(state, name, getattr(fresh, name))


def _models(settings: ModelSettings, state: RouterState, now: float) -> list[_Model]:
    pools: dict[Tier, list[PoolEntry]] = {"free": settings.free_pool, "paid": settings.paid_pool}
    models = []
    for tier, pool in pools.items():
        for position, entry in enumerate(pool):
            limit = _DEFAULT_LIMITS[tier] if entry.limit is None else entry.limit
            quota = state.quotas.get(entry.name, Quota())
            if quota.window_start is not None and now - quota.window_start >= settings.window_seconds:
                quota = Quota(cooldown_until=quota.cooldown_until)
            over = limit > 0 and quota.used * 100 / limit >= settings.threshold_pct
            admitted = not over and now >= quota.cooldown_until and entry.name not in settings.unhealthy
            models.append(_Model(entry, tier, position, limit, quota, over, admitted))
    return models


def _ring(models: list[_Model], state: RouterState, tier: Tier) -> list[_Model]:
    cursor = state.cursors.get(tier, 0)
    return sorted((model for model in models if model.tier == tier), key=lambda model: model.position < cursor)


def _pick(models: list[_Model], state: RouterState) -> _Model | None:
    # Free models come first every time, so that the paid tier is left as soon as one of them recovers.
    rings = _ring(models, state, "free") + _ring(models, state, "paid")
    return next((model for model in rings if model.admitted), None)


def _chain(models: list[_Model]) -> list[_Model]:
    admitted = (model for model in models if model.admitted)
    return sorted(admitted, key=lambda model: (model.tier == "paid", -_value_for_money(model.entry)))


def _value_for_money(entry: PoolEntry) -> float:
    prices = [price for price in (entry.price_per_call, entry.price_per_1k) if price is not None]
    return entry.rank / (sum(prices) + 1) if entry.rank and prices else 0.0


def _count(state: RouterState, now: float, model: _Model) -> None:
    quota = model.quota
    start = now if quota.window_start is None else quota.window_start
    state.quotas[model.entry.name] = Quota(quota.used + 1, start, quota.cooldown_until)
    state.cursors[model.tier] = model.position + 1
    state.last_pick = model.entry.name
    state.last_reason = _reason(model, state)
    if model.tier != state.tier:
        state.tier = model.tier
        state.switch_count += 1
        state.last_switch_at = now


def _reason(pick: _Model, state: RouterState) -> str:
    if pick.tier == state.tier:
        return f"{pick.entry.name} is next in the {pick.tier} pool."
    return f"Switching from the {state.tier} pool to the {pick.tier} pool, with {pick.entry.name}."


def _why_none(settings: ModelSettings) -> str:
    if settings.has_pools:
        return "Every model is at its quota, cooling down or marked unhealthy."
    return "No pools are set under [models] in planrun.toml."


def _row(model: _Model, total: int) -> dict[str, Any]:
    used, limited = model.quota.used, model.limit > 0
    return {
        "name": model.entry.name,
        "tier": model.tier,
        "used": used,
        "limit": model.limit,
        "remaining": max(0, model.limit - used) if limited else -1,
        "usage_pct": used * 100 / model.limit if limited else 0.0,
        "share_pct": used * 100 / total if total else 0.0,
        "over_threshold": model.over_threshold,
        "exhausted": limited and used >= model.limit,
        "window_start": model.quota.window_start or 0.0,
        "cooldown_until": model.quota.cooldown_until,
    }
