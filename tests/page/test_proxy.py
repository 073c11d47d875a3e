"""Open pages behind nginx, with keys: an empty server fills, versions change, and a server restarts."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from recsys_meta import Dataset, train
from recsys_store.home import Home
from tests.page.looking import assert_fit_to_show, expect_list, press
from tests.servers import eventually, free_port, listens, needs, serving

pytestmark = pytest.mark.slow

KEYS = {"RECSYS_PUBLIC_KEY": "public-word", "RECSYS_API_KEY": "api-word", "RECSYS_ADMIN_KEY": "admin-word"}
BLOCKED_STORAGE = """for (const name of ["localStorage", "sessionStorage"])
  Object.defineProperty(window, name, {get() { throw new DOMException("blocked", "SecurityError"); }});"""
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
        phone = visit(screen="phone", address=address, script=BLOCKED_STORAGE)
        desktop = visit("activity", address=address)
        give(desktop, "api-word", "The public key does not open this")
        desktop.get_by_role("link", name="Models").click()
        give(phone, "public-word", "RECSYS_PUBLIC_KEY")
        expect(phone.get_by_role("main")).to_contain_text("This browser blocks storage")
        liked = phone.locator("#questions li").first.get_attribute("data-id")
        phone.get_by_role("button", name="5 of 5").first.click()
        phone.locator("#questions li").nth(1).get_by_role("button", name="1 of 5").click()

        phone.get_by_role("link", name="Models").click()
        give(phone, "api-wrod", "The public key does not open this")
        expect(phone.get_by_role("dialog")).to_contain_text("not accepted")
        press(phone, "Cancel")
        expect(phone.get_by_role("alert").first).to_contain_text("RECSYS_API_KEY")
        phone.get_by_role("link", name="Recommend").click()  # the public key still works

        second = home.models.publish(purchases, "main")
        expect(desktop.locator("#versions td").first).to_contain_text("version 2 live")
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
        expect(phone.locator("#count")).to_have_text("2 rated")
        for page in phone, desktop:
            expect(page.get_by_role("alert")).to_be_hidden()

        desktop.get_by_role("link", name="Activity").click()
        expect(desktop.locator("#attention")).to_contain_text(
            "Version 2 of main is damaged, and version 1 stands in"
        )
        desktop.locator("#attention").get_by_role("link").click()
        press(desktop, "Make version 1 of main live")
        press(desktop, "Make live")
        expect(desktop.get_by_role("dialog").last).to_contain_text("RECSYS_ADMIN_KEY")
        desktop.get_by_label("Key", exact=True).fill("admin-word")
        desktop.keyboard.press("Enter")
        expect(desktop.locator("#versions tr").last).to_contain_text("version 1 live")


def test_an_empty_server_leads_through_the_first_steps(visit, proxy, tmp_path):
    with serving(Home(tmp_path / "home"), **KEYS) as server:
        address = proxy(server)
        pages = desktop, phone = visit("", address=address), visit("placements", "dark phone", address)
        give(desktop, "admin-word", "RECSYS_PUBLIC_KEY")
        give(phone, "api-word", "RECSYS_API_KEY")
        phone.get_by_role("main").get_by_role("link", name="Activity").click()
        for page in pages:
            expect(page.locator("[aria-current=step]")).to_contain_text("Make a dataset")
        assert_fit_to_show(phone)
        press(desktop, "Create")

        curl = needs(shutil.which("curl"), "curl")
        for step, part in ("Send your items", "#items"), ("Send what users do", "#events"):
            expect(desktop.locator("[aria-current=step]")).to_contain_text(step)
            command = desktop.locator("[aria-current=step] pre").inner_text()
            variables = KEYS | {"PATH": str(Path(curl).parent)}
            subprocess.run(["/bin/sh", "-c", command], env=variables, check=True, capture_output=True)
            for page in pages:
                expect(page.locator(f"{part} li")).to_contain_text(["Red teapotAcme · price 24 · id p1"])
        expect(desktop.locator("[aria-current=step]")).to_contain_text("Put a row on a page")
        assert_fit_to_show(desktop)
        press(desktop, "Pause")
        expect(phone.locator("#renewal")).to_contain_text("The server does not renew it by itself")
        server.post(
            "/v1/lists", json={"placements": ["for_you"]}, headers={"Authorization": "Bearer api-word"}
        )
        expect(desktop.locator("#first-steps")).to_have_count(0)
