"""The OpenAPI document, with the key that each route needs and examples taken from the default model."""

import json
from collections.abc import Sequence
from typing import Any

from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute

from recsys_api.http.access import Level, Policy
from recsys_api.http.browser import CUSTOMER_HEADER, VISITOR_HEADER
from recsys_api.http.visibility import visible
from recsys_api.serving.service import Service
from recsys_meta.errors import NotFoundError

BOUNDS = "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"


def completed(document: dict[str, Any], routes: Sequence[BaseRoute], service: Service) -> dict[str, Any]:
    document = json.loads(json.dumps(document), object_hook=_without_huge_bounds)
    document.setdefault("servers", [{"url": "/"}])  # the default, which not every generator assumes
    document["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer"},
        "visitor": {"type": "apiKey", "in": "header", "name": VISITOR_HEADER},
        "customer": {"type": "apiKey", "in": "header", "name": CUSTOMER_HEADER},
    }
    parameters, bodies = _examples(service)
    bodies |= {"create_dataset": {"name": "example"}, "change_schedule": {"renew": True}}  # need no model
    policies = {route.name: Policy.of(route.endpoint) for route in iter_route_contexts(routes)}
    for path, operations in document["paths"].items():
        is_own_example = path.startswith(("/v1/placements", "/v1/datasets"))
        examples = parameters | {"name": "example"} if is_own_example else parameters
        for operation in operations.values():
            if (policy := policies[operation["operationId"]]).level > Level.OPEN:
                operation["security"] = _security(policy) if any(service.settings.keys) else []
                needs = f"Where keys are set, it needs at least `RECSYS_{policy.level.name}_KEY`."
                if policy.own_user:
                    needs += " To act for any user, and without their token, it needs `RECSYS_API_KEY`."
                operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
            for parameter in operation.get("parameters", ()):
                if parameter["required"] and parameter["name"] in examples:
                    parameter["example"] = examples[parameter["name"]]
            if "requestBody" in operation:
                example = bodies.get(operation["operationId"], {})
                operation["requestBody"]["content"]["application/json"]["example"] = example
    return document


def _without_huge_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """A generator of clients may read a bound as a 64-bit integer, and fail."""
    return {
        name: value
        for name, value in schema.items()
        if not (name in BOUNDS and isinstance(value, int | float) and abs(value) >= 2**63)
    }


def _security(policy: Policy) -> list[dict[str, list[str]]]:
    """The ways to be admitted. A client may take the first for which it has all that is needed."""
    proofs = [["visitor", "customer"], ["customer"], ["visitor"], []] if policy.own_user else [[]]
    return [{scheme: [] for scheme in ["key", *tokens]} for tokens in proofs]


def _examples(service: Service) -> tuple[dict[str, Any], dict[str, Any]]:
    """Required parameters by name, and bodies by operation."""
    try:
        served = service.models.get()
    except (NotFoundError, HTTPException):
        return {}, {}
    model = visible(served.recommender)  # the document needs no key
    items, scale = model.search(k=4).items, served.dataset.scale
    if not items:
        return {}, {}
    ids = [item["item_id"] for item in items]
    ratings = [{"item_id": item_id} for item_id in ids[:2]]
    if scale:
        ratings = [
            entry | {"rating": rating}
            for entry, rating in zip(ratings, (scale.high, scale.low), strict=False)
        ]
    kinds = {name: field.kind for name, field in model.catalogue.fields.items()}
    parameters = {
        "item_id": ids[-1],
        "user_id": "example-user",
        "name": served.name,
        "evaluation_id": 1,
        "experiment": "example",
        "id": 1,
        "field": next((name for name, kind in kinds.items() if kind in ("single", "multi")), ""),
        "attribute": "in_stock",
    }
    rules = [{"type": "pin", "item_id": ids[0], "position": 1}]
    if parameters["field"]:
        rules.append({"type": "cap", "field": parameters["field"], "most": 2})
    viewed = {
        "userId": parameters["user_id"],
        "event": "Product Viewed",
        "properties": {"product_id": ids[0]},
    }
    return parameters, {
        "recommend": {"ratings": ratings, "k": 5},
        "predict": {"ratings": ratings, "item_ids": ids[2:]},
        "ask": {"ratings": ratings, "k": 5},
        "make_lists": {"placements": ["similar", "for_you"], "ratings": ratings, "item_ids": ids[-1:]},
        "put_placement": {"source": "for_you", "k": 5, "rules": rules},
        "backtest_placement": {"source": "for_you", "k": 5, "rules": rules},
        "put_item": {"title": items[-1]["title"], "fields": items[-1]["fields"]},
        "put_items": {"items": items[-1:]},
        "patch_items": {"items": [{"item_id": ids[-1], "title": items[-1]["title"]}]},
        "set_public_fields": {"fields": sorted(model.catalogue.public)},
        "post_events": {"events": [entry | {"user_id": parameters["user_id"]} for entry in ratings]},
        "merge_user": {"visitor_id": "example-visitor"},
        "segment_batch": {"batch": [{"type": "track", **viewed}]},
        "segment_track": viewed,
        "segment_identify": {"userId": parameters["user_id"], "anonymousId": "example-visitor"},
        "segment_alias": {"userId": parameters["user_id"], "previousId": "example-visitor"},
        "store_ratings": {"ratings": ratings},
        "recommend_to_user_with_options": {"k": 5, "explain": True},
        "promote": {"version": served.version},
        "start_experiment": {
            "name": parameters["experiment"],
            "arms": [{"name": name, "model": served.name} for name in ("a", "b")],
        },
        "start_evaluation": {"model": served.name},
    }
