"""No route ignores a part of its request."""

import re

import pytest


@pytest.fixture
def operations(client):
    """Of every route in the API's description: its method, an address, a body and its query parameters."""
    found = []
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            query = {each["name"]: each for each in operation.get("parameters", ()) if each["in"] == "query"}
            content = operation.get("requestBody", {}).get("content", {})
            body = content.get("application/json", {}).get("example")
            found.append((method, re.sub(r"{\w+}", "1", path), body, query))
    assert len(found) > 35
    return found


def refused(reply):
    return reply.status_code == 422 and reply.json()["field"]


def test_every_route_refuses_the_query_parameters_that_it_lacks(client, operations):
    names = {"unheard_of", "where", "user_id"}.union(*(query for *_, query in operations))
    for method, path, body, query in operations:
        for name in names - query.keys():
            assert refused(client.request(method, path, params={name: "1"}, json=body)) == name, (
                method,
                path,
            )


def test_every_route_refuses_one_value_given_twice_and_a_list_given_with_commas(client, operations):
    for method, path, body, query in operations:
        for name, parameter in query.items():
            is_list = "'array'" in str(parameter["schema"])
            reply = client.request(method, path, params={name: "1,2" if is_list else ["1", "2"]}, json=body)
            assert refused(reply) == name, (method, path)
            assert (f"{name}=A&{name}=B" if is_list else "once") in reply.json()["detail"]


def test_every_route_without_a_body_refuses_one(client, operations):
    for method, path, body, _ in operations:
        if body is None:
            assert refused(client.request(method, path, json={"version": 1})) == "body", (method, path)
    assert client.post("/v1/models/main/rollback", json={}).is_success


def test_an_id_may_hold_a_comma_and_a_page_any_query(client):
    client.put("/v1/items/Smith,%20J.", json={"title": "Letters"}).raise_for_status()
    reply = client.get("/v1/users/ann/recommendations", params={"only": ["Smith, J.", "1"]})
    assert {item["item_id"] for item in reply.json()["items"]} == {"Smith, J.", "1"}
    assert client.get("/?utm_source=mail").is_success
