"""docs/guide.md, run by a shell as it is written, on a generated shop in PostgreSQL."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from sqlalchemy import create_engine

from recsys_meta.data.generated_shop import generate_shop
from recsys_store.home import Home
from tests.servers import PROGRAM, environment, free_port, postgres  # noqa: F401

GUIDE = (Path(__file__).parents[1] / "docs/guide.md").read_text()


def fill(url):
    events, items = (table.to_pandas() for table in generate_shop(users=250, days=60))
    orders = events[events.event == "purchase"].assign(
        timestamp=lambda rows: pd.to_datetime(rows.timestamp, unit="s")
    )
    names = {
        "user_id": "customer_id",
        "item_id": "product_id",
        "session": "order_id",
        "timestamp": "ordered_at",
    }
    best = orders.item_id[: len(orders) // 2].value_counts().index[:50].to_frame().assign(rank=range(50))
    engine = create_engine(url.replace("postgresql", "postgresql+psycopg", 1))
    for name, table in {"order_lines": orders, "products": items, "best_sellers": best}.items():
        table.rename(columns=names).to_sql(name, engine, index=False)
    engine.dispose()
    return len(orders)


def check_pages(folder):
    events, items = (table.to_pandas() for table in generate_shop(users=250, days=60))
    items = items.set_index("item_id")

    def rows(page):
        lists = json.loads((folder / f"{page}.json").read_text())["lists"]
        return [items.loc[[item["item_id"] for item in each["items"]]] for each in lists]

    home, again = rows("home")
    assert (len(home), home.index[0], home.kind.value_counts().max()) == (8, "p5", 2)
    assert len(again) == 10
    assert set(again.index) <= {"p12", *events.item_id[events.user_id == "c7"]}  # the guide posts p12
    assert len({"p61", *pd.concat(rows("product")).index}) == 21
    [cart] = rows("cart")
    assert len(cart) == 3 and cart.price.max() <= 15
    email = pd.read_csv(folder / "email.csv").join(items.kind, "item_id")
    assert email.groupby("user_id").kind.nunique().tolist() == [4] * 250


@pytest.mark.slow
def test_the_guide_leads_to_a_running_experiment(tmp_path, postgres):  # noqa: F811
    url, port, home = postgres.new_database(), free_port(), Home(tmp_path / "home")
    orders, script = fill(url), "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.S))
    # Only the addresses differ, and the method, for speed. A reader waits for the server to start.
    for written, used in {
        "postgresql://reader@localhost/shop": f"'{url}'",
        "127.0.0.1:8000": f"127.0.0.1:{port}",
        "serve &": f"serve --port {port} &\nuntil curl 127.0.0.1:{port}/readyz; do sleep 0.2; done",
        "train shop": "train shop --method ease",
        "compare shop": "compare shop --methods ease",
        "curl ": "curl --fail --silent --noproxy '*' ",
    }.items():
        assert written in script
        script = script.replace(written, used)
    path = os.pathsep.join(map(str, [PROGRAM.parent, postgres.programs, os.environ["PATH"]]))
    with (tmp_path / "output").open("w") as output:
        options = {"cwd": tmp_path, "env": environment(home, PATH=path), "start_new_session": True}
        shell = subprocess.Popen(
            ["sh", "-ec", f"trap 'kill $!; wait' EXIT\n{script}"], stdout=output, **options
        )
    try:
        assert shell.wait(300) == 0
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "output").read_text()
    assert "today.csv" in printed and '"experiment":{"name":"launch"' in printed
    assert (home.models.get().version, home.datasets.load("shop").manifest.ratings) == (2, orders + 1)
    check_pages(tmp_path)
    report = home.experiments.report("launch")
    assert report.running and [arm.name for arm in report.arms] == ["best-sellers", "lists"]
    assert sorted((arm.users, arm.converted) for arm in report.result.arms) == [(0, 0), (1, 1)]
