"""redis-py on an owned store, with the CA file that `sealkv attest` wrote and default settings."""

import os

import pytest
import redis

PORT = int(os.environ["SEALKV_PORT"])
CA = os.environ["SEALKV_CA"]
LOGIN = {"username": "app", "password": os.environ["SEALKV_APP_PASSWORD"]}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("options", [{}, {"protocol": 2}, {"protocol": 3}], ids=str)
def test_it_connects_by_name_and_by_address(host: str, options: dict[str, int]) -> None:
    value = os.urandom(100_000)
    with redis.Redis(host, PORT, ssl=True, ssl_ca_certs=CA, **LOGIN, **options) as client:
        assert client.set("key", value) is True
        assert client.get("key") == value
        assert client.acl_whoami() in ("app", b"app")


def test_a_wrong_password_is_refused() -> None:
    url = f"rediss://app:wrong@localhost:{PORT}"
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(url, ssl_ca_certs=CA).ping()


def test_the_store_is_not_trusted_without_its_ca() -> None:
    with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        redis.from_url(f"rediss://localhost:{PORT}", **LOGIN).ping()
