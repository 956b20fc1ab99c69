"""redis-py with its default settings. `cargo xtask test` starts the server and runs this."""

import asyncio
import os
from collections.abc import Iterator
from datetime import timedelta

import pytest
import redis
import redis.asyncio

PORT = int(os.environ["SEALKV_PORT"])


@pytest.fixture(params=[{}, {"protocol": 2}, {"protocol": 3}], ids=["default", "resp2", "resp3"])
def client(request: pytest.FixtureRequest) -> Iterator[redis.Redis]:
    with redis.Redis(port=PORT, **request.param) as connected:
        connected.flushall()
        yield connected


def test_strings_keep_any_bytes(client: redis.Redis) -> None:
    value = bytes(range(256)) * 4000
    assert client.set(b"\x00\xff", value) is True
    assert client.get(b"\x00\xff") == value
    assert client.get("absent") is None
    assert client.mset({"a": 1, "b": "é"}) is True
    assert client.mget("a", "absent", "b") == [b"1", None, "é".encode()]


def test_set_takes_its_options(client: redis.Redis) -> None:
    assert client.set("token", "first", nx=True, ex=timedelta(minutes=5)) is True
    assert client.set("token", "second", nx=True) is None
    assert client.set("token", "third", xx=True, keepttl=True, get=True) == b"first"
    assert 0 < client.ttl("token") <= 300
    assert client.getdel("token") == b"third"
    assert client.ttl("token") == -2


def test_counters_count(client: redis.Redis) -> None:
    assert client.incr("hits", 5) == 5
    assert client.decr("hits") == 4
    assert client.incrbyfloat("hits", 0.5) == 4.5


def test_an_error_is_raised_and_the_connection_goes_on(client: redis.Redis) -> None:
    client.set("text", "words")
    with pytest.raises(redis.ResponseError, match="not an integer"):
        client.incr("text")
    assert client.ping() is True


def test_a_pipeline_answers_in_order(client: redis.Redis) -> None:
    pipeline = client.pipeline()
    for _ in range(5000):
        pipeline.incr("count")
    assert pipeline.execute() == list(range(1, 5001))


def test_a_watched_key_that_changes_stops_its_transaction(client: redis.Redis) -> None:
    with client.pipeline() as pipeline:
        pipeline.watch("balance")
        client.set("balance", 1)
        pipeline.multi()
        pipeline.set("balance", 2)
        with pytest.raises(redis.WatchError):
            pipeline.execute()
    assert client.get("balance") == b"1"


def test_a_subscriber_gets_what_is_published(client: redis.Redis) -> None:
    with client.pubsub() as listener:
        listener.psubscribe("news.*")
        assert listener.get_message(timeout=30)["type"] == "psubscribe"
        assert client.publish("news.today", "hello") == 1
        message = listener.get_message(timeout=30)
        assert (message["channel"], message["data"]) == (b"news.today", b"hello")


def test_a_scan_finds_every_matching_key(client: redis.Redis) -> None:
    users = {f"user:{number}".encode() for number in range(1000)}
    client.mset(dict.fromkeys([*users, b"other"], ""))
    assert set(client.scan_iter(match="user:*")) == users
    assert client.dbsize() == 1001


def test_a_url_selects_a_database_and_names_the_client(client: redis.Redis) -> None:
    url = f"redis://127.0.0.1:{PORT}/3?client_name=worker"
    with redis.from_url(url, decode_responses=True) as third:
        third.set("place", "three")
        assert third.get("place") == "three"
        assert third.client_getname() == "worker"
    assert client.get("place") is None
    assert client.info("keyspace")["db3"]["keys"] == 1


def test_reports_are_parsed(client: redis.Redis) -> None:
    assert client.info()["loading"] == 0
    assert client.info("sealkv")["enclave_mode"] == os.environ.get("SEALKV_TEST_MODE", "native")
    assert client.config_get("maxmemory") == {"maxmemory": "0"}
    assert client.client_info()["id"] == client.client_id()
    assert client.command()["get"]["arity"] == 2


def test_asyncio_clients_share_a_counter(client: redis.Redis) -> None:
    async def count() -> list[int]:
        async with redis.asyncio.Redis(port=PORT) as concurrent:
            return await asyncio.gather(*(concurrent.incr("count") for _ in range(50)))

    assert sorted(asyncio.run(count())) == list(range(1, 51))
    assert client.get("count") == b"50"


def test_a_lock_is_held_extended_and_released(client: redis.Redis) -> None:
    with client.lock("job", timeout=60) as lock:
        assert client.lock("job").acquire(blocking=False) is False
        lock.extend(100)
        assert 100 < client.ttl("job") <= 160
        lock.reacquire()
        assert client.ttl("job") <= 60
    assert client.exists("job") == 0
    lock.acquire()
    client.set("job", "another's token")
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        lock.release()


def test_a_group_reads_and_acknowledges_a_stream(client: redis.Redis) -> None:
    client.xgroup_create("jobs", "workers", mkstream=True)
    added = client.xadd("jobs", {"task": "mail"})
    assert client.xreadgroup("workers", "ann", {"jobs": ">"}, block=1000)
    assert client.xautoclaim("jobs", "workers", "bob", 0)[1] == [(added, {b"task": b"mail"})]
    assert client.xack("jobs", "workers", added) == 1
    assert client.xinfo_groups("jobs")[0]["pending"] == 0


def test_reports_are_understood(client: redis.Redis) -> None:
    client.config_set("slowlog-log-slower-than", 0)
    client.get("secret")
    assert client.slowlog_get(1)[0]["command"] == b"GET"
    client.config_set("slowlog-log-slower-than", 10_000)
    assert client.info("commandstats")["cmdstat_get"]["calls"] >= 1
