import re
import subprocess

import pytest

from recsys_store.home import Home
from tests.servers import PROGRAM, serving

TESTED_ELSEWHERE = (
    "withdraw_item",
    "read_evaluation_page",
    "items_together",
    "delete_experiment",
    "remove_attribute",
    "renew_dataset",
)


def test_every_example_works(client, monkeypatch):
    monkeypatch.setattr("recsys_api.serving.jobs.Jobs._evaluate", lambda *_: "not run")
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            values = {
                each["name"]: each["example"] for each in operation.get("parameters", ()) if each["required"]
            }
            query = {name: value for name, value in values.items() if f"{{{name}}}" not in path}
            content = operation.get("requestBody", {}).get("content", {})
            body = content.get("application/json", {}).get("example")
            if operation["operationId"] not in TESTED_ELSEWHERE:
                reply = client.request(method, path.format(**values), params=query, json=body)
                assert reply.is_success, (method, path, reply.text)
                assert not (reply.content.startswith(b"{") and reply.json().get("unknown_items"))


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_reply_off_its_schema(tmp_path, postgres, stock):
    """On PostgreSQL, which is the stricter database."""
    with serving(stock(Home(tmp_path, postgres.new_database()))) as server:
        command = [PROGRAM.with_name("schemathesis"), "run", f"{server.base_url}/openapi.json", "--seed=0"]
        command += ["--checks=not_a_server_error,response_schema_conformance", "--phases=examples,fuzzing"]
        command += ["--max-examples=5", "--suppress-health-check=all", "--request-timeout=60"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed\s", result.stdout.split("Test cases:")[1])[1]) > 80
