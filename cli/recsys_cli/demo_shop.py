"""The demo's shop front: another site, whose one page gets all its rows from /recsys.js."""

import random
import threading
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template

PAGE = Path(__file__).with_suffix(".html")
POSTERS = "/posters/"
POSTER = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 120">
<rect width="120" height="120" fill="hsl({hue} 55% 78%)"/>
<circle cx="{sun}" cy="42" r="{size}" fill="hsl({glow} 85% 62%)"/>
<path d="M0 {left} {peak} 62 120 {right}V120H0Z" fill="hsl({hue} 40% 42%)"/>
<path d="M0 {right} {sun} 92 120 {left}V120H0Z" fill="hsl({hue} 45% 24%)"/>
</svg>"""


def addresses(item_id: str) -> dict[str, str]:
    """A film's page and poster in this shop."""
    return {"url": f"/?film={item_id}", "image": f"{POSTERS}{item_id}.svg"}


def open_shop(host: str, server: str, public_key: str) -> str:
    """Serves it from a thread, on a free port. Returns its origin."""
    page = Template(PAGE.read_text("utf-8")).substitute(server=server, key=escape(public_key))

    class Shop(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_poster = self.path.startswith(POSTERS)
            self.send_response(200)
            self.send_header("Content-Type", "image/svg+xml" if is_poster else "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write((_poster(self.path) if is_poster else page).encode())

        def log_message(self, *_: object) -> None:
            """The terminal is the demo's."""

    shop = ThreadingHTTPServer((host, 0), Shop)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    return f"http://{host}:{shop.server_port}"


def _poster(seed: str) -> str:
    between = random.Random(seed).randint
    return POSTER.format(
        hue=between(0, 359),
        glow=between(0, 55),
        sun=between(25, 95),
        size=between(10, 24),
        peak=between(20, 100),
        left=between(80, 112),
        right=between(80, 112),
    )
