"""Django's cache on both ports, and its sessions in that cache."""

import os

import django
import pytest
from django.conf import settings
from django.core.cache import cache, caches
from django.http import HttpRequest, HttpResponse
from django.test import Client
from django.urls import path

settings.configure(
    ALLOWED_HOSTS=["testserver"],
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": f"redis://127.0.0.1:{os.environ['SEALKV_PORT']}",
        },
        "memcached": {
            "BACKEND": "django.core.cache.backends.memcached.PyMemcacheCache",
            "LOCATION": f"127.0.0.1:{os.environ['SEALKV_MEMCACHED_PORT']}",
        },
    },
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="for tests",
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
)
django.setup()


def visit(request: HttpRequest) -> HttpResponse:
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(str(request.session["visits"]))


urlpatterns = [path("", visit)]


@pytest.mark.parametrize("name", ["default", "memcached"])
def test_the_cache_keeps_objects(name: str) -> None:
    store = caches[name]
    store.set_many({"user": {"name": "Ada"}, "count": 1}, timeout=60)
    assert store.add("count", 5) is False
    assert store.incr("count", 2) == 3
    assert store.get_many(["user", "count", "absent"]) == {"user": {"name": "Ada"}, "count": 3}
    assert store.touch("user", None) is True
    assert store.delete("user") is True
    store.clear()
    assert store.get_or_set("count", 9) == 9


def test_each_browser_has_its_session() -> None:
    first, second = Client(), Client()
    assert [each.get("/").content for each in (first, first, second)] == [b"1", b"2", b"1"]
    cache.clear()
    assert first.get("/").content == b"1"
