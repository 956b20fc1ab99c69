"""pymemcache with its default settings, under which writes get no reply."""

import os
from collections.abc import Iterator

import pytest
import redis
from pymemcache import Client, serde

ADDRESS = ("127.0.0.1", int(os.environ["SEALKV_MEMCACHED_PORT"]))


@pytest.fixture
def cache() -> Iterator[Client]:
    client = Client(ADDRESS)
    client.flush_all()
    yield client
    client.close()


def test_values_are_stored_changed_and_removed(cache: Client) -> None:
    large = bytes(range(256)) * 8000
    cache.set_many({"a": large, "b": "2"}, expire=60)
    cache.add("b", "no")
    cache.replace("absent", "no")
    cache.append("b", "3")
    cache.prepend("b", "1")
    assert cache.get_many(["a", "b", "absent"]) == {"a": large, "b": b"123"}
    assert (cache.incr("b", 7), cache.decr("b", 999), cache.incr("absent", 1)) == (130, 0, None)
    assert cache.touch("b", 5, noreply=False) is True
    cache.delete_many(["a", "b"])
    assert cache.get("a") is None


def test_only_the_first_cas_wins(cache: Client) -> None:
    cache.set("k", "old")
    _, unique = cache.gets("k")
    assert [cache.cas("k", value, unique) for value in ("one", "two")] == [True, False]
    assert cache.cas("absent", "v", unique) is None


def test_flags_bring_objects_back_and_redis_sees_their_bytes(cache: Client) -> None:
    cache.serde = serde.pickle_serde
    values = {"number": 7, "text": "é", "object": {"a": [1.5]}}
    cache.set_many(values)
    assert cache.get_many(values) == values
    with redis.Redis(port=int(os.environ["SEALKV_PORT"])) as client:
        assert client.get("number") == b"7"


def test_reports_are_understood(cache: Client) -> None:
    cache.set("k", "v")
    assert cache.stats()[b"curr_items"] == 1
    assert cache.version() == b"1.5.22"
