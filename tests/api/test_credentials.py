"""Every route, with every kind of credential. A new route must be entered in `ROUTES`."""

import time

import jwt
import pytest
from fastapi.routing import iter_route_contexts

KEYS = {"public_key": "public-word", "api_key": "api-word", "admin_key": "admin-word"}
SECRET, SHOP = "s" * 32, "https://shop.example"
VISITOR = "recsys-visitor-1"

# By who may use them. Each line has a path and its methods.
ROUTES = {
    "anyone": """
        / GET
        /docs GET
        /healthz GET
        /openapi.json GET
        /readyz GET
        /recsys.js GET
        /static/{path} GET
        /swagger/{path} GET""",
    "any browser": """
        /v1/catalogue GET
        /v1/catalogue/values GET
        /v1/items GET
        /v1/items/{item_id} GET
        /v1/items/{item_id}/similar GET
        /v1/items/{item_id}/together GET
        /v1/predictions POST
        /v1/questions POST
        /v1/recommendations POST
        /v1/serving GET
        /v1/visitors POST""",
    "the user": """
        /v1/events POST
        /v1/lists POST""",
    "the user and visitor": """
        /v1/users/{user_id}/merge POST""",
    "back end": """
        /metrics GET
        /v1/activity GET
        /v1/alias POST
        /v1/batch POST
        /v1/catalogue/public GET
        /v1/datasets GET
        /v1/datasets/{name} GET
        /v1/datasets/{name}/renewals GET
        /v1/earnings GET
        /v1/evaluations GET
        /v1/evaluations/{evaluation_id} GET
        /v1/evaluations/{evaluation_id}/report.html GET
        /v1/experiments GET
        /v1/experiments/{experiment} GET
        /v1/group POST
        /v1/identify POST
        /v1/models GET
        /v1/models/{name} GET
        /v1/page POST
        /v1/placements GET
        /v1/placements/{name} GET
        /v1/placements/{name}/history GET
        /v1/placements/{name}/report GET
        /v1/screen POST
        /v1/track POST
        /v1/users GET
        /v1/users/{user_id} DELETE
        /v1/users/{user_id}/events GET
        /v1/users/{user_id}/events/{id} DELETE
        /v1/users/{user_id}/history GET
        /v1/users/{user_id}/ratings GET POST
        /v1/users/{user_id}/ratings/{item_id} DELETE
        /v1/users/{user_id}/recommendations GET POST
        /v1/users/{user_id}/token POST""",
    "admin": """
        /v1/catalogue/attributes/{attribute} DELETE
        /v1/catalogue/filter PUT
        /v1/catalogue/public PUT
        /v1/datasets POST
        /v1/datasets/{name} PATCH
        /v1/datasets/{name}/renew POST
        /v1/evaluations POST
        /v1/experiments POST
        /v1/experiments/{experiment} DELETE
        /v1/experiments/{experiment}/stop POST
        /v1/items PUT PATCH
        /v1/items/{item_id} PUT PATCH DELETE
        /v1/models/{name}/promote POST
        /v1/models/{name}/rollback POST
        /v1/placements/{name} PUT DELETE
        /v1/placements/{name}/test POST
        /v1/placements/{name}/undo POST""",
}
GROUPS = {
    (method, line.split()[0]): group
    for group, lines in ROUTES.items()
    for line in lines.strip().splitlines()
    for method in line.split()[1:]
}
# These speak for the customer "ann". Other routes get a body that they refuse, and so change nothing.
BODIES = {
    "/v1/events": {"events": [{"user_id": "ann", "item_id": "1", "event": "impression"}]},
    "/v1/lists": {"placements": ["for_you"], "user_id": "ann"},
    "/v1/users/{user_id}/merge": {"visitor_id": VISITOR},
}


def signed(sub, kind, secret=SECRET, algorithm="HS256", **claims):
    usual = {"sub": sub, "aud": f"recsys-meta/{kind}", "exp": time.time() + 600, "dataset": "films"}
    given = {name: value for name, value in (usual | claims).items() if value is not None}
    return jwt.encode(given, secret and jwt.Key.from_secret(secret, algorithm), algorithm)


def key(name):
    return {"Authorization": f"Bearer {KEYS[f'{name}_key']}"}


def customer(sub="ann", **options):
    return key("public") | {"X-Customer-Token": signed(sub, "customer", **options)}


def visitor(sub=VISITOR, **options):
    return key("public") | {"X-Visitor-Token": signed(sub, "visitor", **options)}


OK = "admitted"
# Makes the headers, and says what each group of routes answers, in the order of `ROUTES`.
REFUSED_TOKEN = OK, 401, 401, 401, 403, 403
NOT_THE_USER = OK, OK, 403, 403, 403, 403
CREDENTIALS = {
    "none": (dict, (OK, 401, 401, 401, 401, 401)),
    "a wrong key": (lambda: {"Authorization": "Bearer wrong"}, (OK, 401, 401, 401, 401, 401)),
    "a token and no key": (lambda: customer() | {"Authorization": ""}, (OK, 401, 401, 401, 401, 401)),
    "the public key": (lambda: key("public"), NOT_THE_USER),
    "a visitor": (lambda: visitor("recsys-visitor-2"), NOT_THE_USER),
    "the customer": (customer, (OK, OK, OK, 403, 403, 403)),
    "the customer and visitor": (lambda: customer() | visitor(), (OK, OK, OK, OK, 403, 403)),
    "the customer and another visitor": (
        lambda: customer() | visitor("recsys-visitor-2"),
        (OK, OK, OK, 403, 403, 403),
    ),
    "another customer": (lambda: customer("bob") | visitor(), NOT_THE_USER),
    "another dataset's customer": (lambda: customer(dataset="books") | visitor(), NOT_THE_USER),
    "expired": (lambda: customer(exp=time.time() - 120), REFUSED_TOKEN),
    "an expired visitor": (lambda: customer() | visitor(exp=time.time() - 120), REFUSED_TOKEN),
    "without an expiry": (lambda: customer(exp=None), REFUSED_TOKEN),
    "expiring in milliseconds": (lambda: customer(exp=1_000 * time.time()), REFUSED_TOKEN),
    "without a dataset": (lambda: customer(dataset=None), REFUSED_TOKEN),
    "for another audience": (lambda: customer(aud="the shop"), REFUSED_TOKEN),
    "forged": (lambda: customer(secret=3 * KEYS["public_key"]), REFUSED_TOKEN),
    "alg none": (lambda: customer(secret=None, algorithm="none"), REFUSED_TOKEN),
    "another algorithm": (lambda: customer(algorithm="HS512"), REFUSED_TOKEN),
    "no token at all": (lambda: key("public") | {"X-Customer-Token": "ann"}, REFUSED_TOKEN),
    "a visitor's token as a customer's": (lambda: customer(aud="recsys-meta/visitor"), REFUSED_TOKEN),
    "a visitor with a customer's id": (lambda: visitor("ann"), REFUSED_TOKEN),
    "a customer with a visitor's id": (lambda: customer(f" {VISITOR}"), REFUSED_TOKEN),
    "the API key": (lambda: key("api"), (OK, OK, OK, OK, OK, 403)),
    "the admin key": (lambda: key("admin"), (OK, OK, OK, OK, OK, OK)),
    "the admin key on another site": (lambda: key("admin") | {"Origin": SHOP}, NOT_THE_USER),
    "the admin key and a token": (lambda: customer("bob") | key("admin"), NOT_THE_USER),
}


@pytest.fixture
def client(start):
    return start(**KEYS, token_secret=SECRET, allowed_origins=SHOP, public_rate=10_000)


def outcome(client, method, template, headers):
    path = template.replace("{user_id}", "ann")
    status = client.request(method, path, headers=headers, json=BODIES.get(template, [])).status_code
    admitted = {200} if template in BODIES else {200, 404, 422}
    return OK if status in admitted else status


@pytest.mark.filterwarnings("ignore:The HMAC key")
def test_each_credential_opens_only_its_routes(client):
    routes = iter_route_contexts(client.app.routes)
    served = {(method, route.path_format) for route in routes for method in route.methods or ["GET"]}
    assert {route for route in served if route[0] != "HEAD"} == set(GROUPS)
    for name, (make_headers, answers) in CREDENTIALS.items():
        expected, headers = dict(zip(ROUTES, answers, strict=True)), make_headers()
        for route, group in GROUPS.items():
            if route[1] != "/openapi.json" or name == "none":  # which is slow to make
                assert outcome(client, *route, headers) == expected[group], (name, route)


def test_an_allowed_origin_may_call_exactly_what_a_browser_may(client):
    for (method, path), group in GROUPS.items():
        asking = {"Origin": SHOP, "Access-Control-Request-Method": method}
        allowed = client.options(path, headers=asking)
        assert allowed.is_success == (group not in ("back end", "admin")), (method, path)
        other = client.options(path, headers=asking | {"Origin": "https://other.example"})
        assert "access-control-allow-origin" not in other.headers
    asking = {"Origin": SHOP, "Access-Control-Request-Method": "POST"}
    assert (
        "X-Visitor-Token"
        in client.options("/v1/lists", headers=asking).headers["access-control-allow-headers"]
    )
