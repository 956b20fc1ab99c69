"""The `limits` rate limiter, whose strategies are Lua scripts."""

import os
import time

import pytest
from limits import parse, storage, strategies

REDIS = f"redis://127.0.0.1:{os.environ['SEALKV_PORT']}"
MEMCACHED = f"memcached://127.0.0.1:{os.environ['SEALKV_MEMCACHED_PORT']}"


@pytest.mark.parametrize(
    ("url", "strategy"),
    [(REDIS, name) for name in strategies.STRATEGIES] + [(MEMCACHED, "fixed-window")],
)
def test_the_fourth_hit_of_three_is_refused(url: str, strategy: str) -> None:
    limiter = strategies.STRATEGIES[strategy](storage.storage_from_string(url))
    limit = parse("3/month")
    assert [limiter.hit(limit, "ann") for _ in range(4)] == [True, True, True, False]
    assert limiter.hit(limit, "bob")
    window = limiter.get_window_stats(limit, "ann")
    assert window.remaining == 0
    assert window.reset_time > time.time()
    limiter.clear(limit, "ann")
    limiter.clear(limit, "bob")
    assert limiter.hit(limit, "ann")
    limiter.clear(limit, "ann")


def test_a_reset_removes_every_limit() -> None:
    store = storage.storage_from_string(REDIS)
    strategies.MovingWindowRateLimiter(store).hit(parse("1/month"), "ann")
    assert store.reset() == 1
