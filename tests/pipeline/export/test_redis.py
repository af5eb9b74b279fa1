"""Exports to a Redis that is short of memory."""

import pytest
import redis

from tests.pipeline.export.stores import export, held, put_live
from tests.projects import make_project
from tests.servers import redis_server


@pytest.mark.parametrize("policy", ["noeviction", "volatile-ttl", "allkeys-lru"])
def test_lists_that_do_not_fit_are_blamed_on_memory_and_leave_no_key(tmp_path, capsys, policy):
    project = make_project(tmp_path)
    with redis_server("--maxmemory", "3mb", "--maxmemory-policy", policy) as url:
        put_live(project, ["ann"], 1)
        assert export(project, url) == 0
        put_live(project, map(str, range(12_000)), 1)
        assert export(project, url) == 1
        message, client = capsys.readouterr().err, redis.Redis.from_url(url)
        assert f"ran out of memory (maxmemory-policy: {policy})" in message
        assert not client.keys("*:version:*")
        assert ('evicted "shop_live"' in message) != client.hexists("shop_live", "ann")
        assert policy == "allkeys-lru" or held(url, "shop_live")[0][0][0] == "ann"


def test_a_full_cache_gives_way_to_the_lists(tmp_path):
    project = make_project(tmp_path)
    put_live(project, map(str, range(8000)), 1)
    with redis_server("--maxmemory", "8mb", "--maxmemory-policy", "volatile-ttl") as url:
        client = redis.Redis.from_url(url)
        for number in range(200):
            client.set(f"page:{number}", b"." * 40_000, ex=86_400)
        assert export(project, url) == 0
        assert client.hlen("shop_live") == 8000


def test_any_id_is_served_for_good_also_by_a_user_who_may_not_ask_for_info(tmp_path):
    project = make_project(tmp_path)
    put_live(project, ["an\0n"], 1)
    with redis_server() as url:
        client = redis.Redis.from_url(url)
        client.execute_command("ACL SETUSER web on >secret ~* +@all -@dangerous")
        for each in (url, url.replace("//", "//web:secret@")):
            assert export(project, each) == 0
            assert (client.hkeys("shop_live"), client.ttl("shop_live")) == ([b"an\0n"], -1)
