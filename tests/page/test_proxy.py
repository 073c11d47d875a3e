"""Open pages behind nginx, while keys are given, versions change and the server restarts."""

import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from recsys_meta import Dataset, train
from recsys_store.home import Home
from tests.page.looking import expect_list
from tests.servers import eventually, free_port, listens, needs, serving

KEYS = {"RECSYS_PUBLIC_KEY": "public-word", "RECSYS_API_KEY": "api-word"}
NGINX = """daemon off; pid pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{port}; location /shop/ {{ proxy_pass {upstream}/; }} }}
}}"""


@pytest.fixture
def proxy(tmp_path):
    """Given a server, passes /shop/ on to it, and returns that address."""
    program = needs(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    port, folder, running = free_port(), tmp_path / "nginx", []
    folder.mkdir()

    def point_at(server):
        (folder / "nginx.conf").write_text(NGINX.format(port=port, upstream=server.base_url))
        if running:
            running[0].send_signal(signal.SIGHUP)
        else:
            running.append(subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]))
        eventually(lambda: listens(port), seconds=10)
        return f"http://127.0.0.1:{port}/shop"

    yield point_at
    for process in running:
        process.terminate()
        process.wait()


def give(page, key, asked):
    expect(page.get_by_role("dialog")).to_contain_text(asked)
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def test_open_pages_follow_promotions_and_a_restart(visit, proxy, trained, frames, tmp_path):
    home, (data, stars) = Home(tmp_path / "home"), trained["stars"]
    bought = frames.ratings.drop_columns("rating")
    purchases = train(Dataset.from_frames(bought, items=frames.items, name="stars"), "ease", refit=False)
    home.datasets.publish(data, "stars")
    home.models.publish(stars, "main")
    with serving(home, **KEYS) as server:
        address = proxy(server)
        phone, desktop = visit(size="phone", address=address), visit(path="#models", address=address)
        give(desktop, "api-word", "RECSYS_API_KEY")
        give(phone, "public-word", "RECSYS_PUBLIC_KEY")
        liked = phone.locator("#questions li").first.get_attribute("data-id")
        phone.get_by_role("button", name="5 of 5").first.click()
        phone.locator("#questions li").nth(1).get_by_role("button", name="1 of 5").click()

        phone.get_by_role("link", name="Models").click()
        give(phone, "api-wrod", "The public key does not open this")
        expect(phone.get_by_role("dialog")).to_contain_text("not accepted")
        phone.get_by_role("button", name="Cancel").click()
        expect(phone.get_by_role("alert")).to_contain_text("RECSYS_API_KEY")
        phone.get_by_role("link", name="Recommend").click()  # the public key still works

        second = home.models.publish(purchases, "main")
        expect(desktop.locator("#versions tr").first).to_contain_text("version 2 live")
        expect(phone.locator("#serving")).to_contain_text("main, version 2")
        expect(phone.locator("#count")).to_have_text("1 picked")
        expect_list(phone, purchases.recommend([liked]))

    for page in phone, desktop:
        expect(page.get_by_role("alert")).to_contain_text(
            "does not answer: something in front of it replied 502"
        )
    (home.folder / second.key / "items.parquet").write_bytes(b"cut")
    with serving(home, **KEYS) as server:
        proxy(server)
        expect(desktop.locator("#versions tr")).to_contain_text(
            ["version 2 damaged", "version 1 standing in"]
        )
        expect(phone.locator("#serving")).to_contain_text("main, version 1")
        expect(phone.locator("#count")).to_have_text("2 rated")
        for page in phone, desktop:
            expect(page.get_by_role("alert")).to_be_hidden()
