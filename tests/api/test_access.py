import logging

import pytest
from starlette.testclient import TestClient

from recsys_api import server
from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_meta.errors import UserError

KEYS = {"public_key": "public-word", "api_key": "api-word", "admin_key": "admin-word"}
SHOP = "https://shop.example"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_a_key_that_is_not_set_opens_nothing(start):
    client = start(api_key="api-word")
    for headers in [{}, bearer(""), bearer("api-wor"), {"Authorization": "Basic api-word"}]:
        assert client.get("/v1/items", headers=headers).status_code == 401
    assert client.get("/v1/items", headers=bearer("api-word") | {"Host": "recsys.example"}).status_code == 200
    assert "RECSYS_ADMIN_KEY" in client.delete("/v1/items/1", headers=bearer("api-word")).json()["detail"]


def test_without_keys_a_page_from_another_site_gets_nothing(client, home):
    for headers in [
        {"Origin": SHOP},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "shop.example:8000", "Origin": "http://shop.example:8000"},
        {"Host": "localhost.shop.example"},
    ]:
        for route in ["GET /v1/models", "POST /v1/recommendations", "POST /v1/models/main/rollback"]:
            reply = client.request(*route.split(), headers=headers, content="{}")
            assert reply.status_code == 403 and "access-control-allow-origin" not in reply.headers
    assert home.models.get().version == 2
    for headers in [{"Origin": "http://localhost:8000"}, {"Host": "127.0.0.1"}, {"Host": "[::1]:8000"}]:
        assert client.get("/v1/models", headers=headers).status_code == 200


def test_an_allowed_origin_may_use_the_public_routes(start):
    client = start(**KEYS, allowed_origins=f"{SHOP}/, https://other.example")
    page = bearer("public-word") | {"Origin": SHOP}
    preflight = client.options("/v1/recommendations", headers={"Origin": SHOP})
    assert "Authorization" in preflight.headers["access-control-allow-headers"]
    for body, status in [({}, 200), ({"k": 0}, 422)]:
        reply = client.post("/v1/recommendations", json=body, headers=page)
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, SHOP)
    assert client.get("/v1/items", headers=page | {"Origin": "https://third.example"}).status_code == 403
    assert client.get("/v1/models", headers=page | bearer("admin-word")).status_code == 403


def test_only_the_public_key_is_rate_limited(start):
    client = start(**KEYS, public_rate=3)
    replies = [client.get("/v1/items/1", headers=bearer("public-word")) for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 0 < int(replies[-1].headers["retry-after"]) <= 60
    assert client.get("/v1/items/1", headers=bearer("api-word")).status_code == 200


def test_the_log_holds_no_key_id_or_rating(start, caplog):
    client = start(**KEYS, access_log=True)
    body = {"ratings": [{"item_id": "telltale", "rating": 4.125}]}
    with caplog.at_level(logging.INFO, "recsys_api"):
        reply = client.post("/v1/users/ann-lee/ratings", json=body, headers=bearer("api-word"))
    assert f"{reply.headers['x-request-id']} POST /v1/users/{{user_id}}/ratings 200" in caplog.text
    assert not any(secret in caplog.text for secret in ("telltale", "4.125", "ann-lee", "api-word"))


def test_the_server_does_not_start_unsafely(home, monkeypatch):
    monkeypatch.setattr(server, "check_address", lambda *_: pytest.fail("it went on to listen"))
    monkeypatch.setenv("RECSYS_API_KEY", "")
    for host in ("0.0.0.0", "::", ""):
        with pytest.raises(UserError, match="needs keys"):
            server.serve(home, host)
    monkeypatch.setenv("RECSYS_PUBLIC_KEY", "same-word")
    monkeypatch.setenv("RECSYS_ADMIN_KEY", "same-word")
    with pytest.raises(UserError, match="must differ") as caught:
        server.serve(home)
    assert "same-word" not in str(caught.value)


def test_a_route_that_declares_nothing_is_closed_and_middleware_sees_every_request(home):
    app, seen = create_app(home, Settings(**KEYS)), []
    app.get("/v1/items-of-mine")(lambda: "secret")

    @app.middleware("http")
    async def note(request, go_on):
        seen.append(request.url.path)
        return await go_on(request)

    with TestClient(app, "http://localhost") as client:
        statuses = [client.get("/v1/items-of-mine", headers=bearer(key)).status_code for key in KEYS.values()]
        assert statuses == [403, 403, 200]
        assert client.post("/v1/recommendations", json={}, headers=bearer("public-word")).json()["items"]
    assert seen[-1] == "/v1/recommendations"


@pytest.mark.parametrize(
    "sign",
    [
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Real-IP": "192.0.2.1"},
        {"X-Forwarded-Proto": "https"},
        {"Via": "1.1 cache"},
        {"Sec-Fetch-Site": "same-origin", "Origin": SHOP},
        {"Sec-Fetch-Site": "same-origin", "Referer": f"{SHOP}/page"},
    ],
    ids=lambda sign: list(sign)[-1],
)
def test_a_request_through_a_proxy_needs_keys(start, sign):
    keyless = start()
    for route in ["DELETE /v1/items/1", "POST /v1/recommendations", "GET /v1/users/ann/ratings"]:
        reply = keyless.request(*route.split(), headers=sign, content="{}")
        assert reply.status_code == 403 and "proxy" in reply.json()["detail"]
    assert keyless.get("/v1/items/1").is_success and keyless.get("/readyz", headers=sign).is_success
    assert start(**KEYS).delete("/v1/items/1", headers=sign | bearer("admin-word")).is_success


def test_an_address_that_is_not_utf8_is_refused(client):
    body = {"ratings": [{"item_id": "1", "rating": 5}]}
    for route in ["POST /v1/users/Jos%E9/ratings", "GET /v1/users/Jos%E8/ratings", "GET /v1/items?q=Jos%E9"]:
        reply = client.request(*route.split(), json=body)
        assert reply.status_code == 400 and "UTF-8" in reply.json()["detail"]
    assert client.post("/v1/users/Jos%C3%A9/ratings", json=body).json()["user_id"] == "José"
    assert client.get("/v1/users/Jos%C3%A8/ratings").json()["ratings"] == []
