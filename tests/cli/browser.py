"""Opens a page in headless Chromium, and tells what a reader would see."""

from __future__ import annotations

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,2000",
    "--dump-dom",
]

CATCH_ERRORS = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"

# Points at the choice in each figure, or else at its middle, and replaces the page by the findings.
INSPECT = """<script>
const inspect = (figure) => {
  const drawing = figure.querySelector("svg"), mark = figure.querySelector(".choice");
  const box = (mark ?? drawing.querySelector(".frame")).getBoundingClientRect();
  drawing.dispatchEvent(new PointerEvent("pointermove", {
    clientX: box.x + box.width / 2, clientY: box.y + box.height / 2 }));
  return [figure.querySelector("h3").textContent, {
    marked: Boolean(mark), hover: document.getElementById("tooltip").textContent,
    labels: [...drawing.querySelectorAll("text")].map((text) => text.textContent) }];
};
const main = document.querySelector("main");
document.body.textContent = JSON.stringify({
  errors, text: main.innerText,
  broken: /NaN|undefined|Infinity/.test(main.innerHTML.replace(/"data:.*?"/g, "")),
  foreign: main.querySelectorAll("img, script").length,
  figures: Object.fromEntries([...main.querySelectorAll("figure")].map(inspect)) });
</script>"""


def view(page: Path) -> Any:
    """The page's "text", and its "figures" by title: whether "marked", the "hover" text, and the "labels"."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    source = page.read_text().replace("<script>", CATCH_ERRORS + "<script>", 1)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder) / "page.html"
        copy.write_text(source.replace("</body>", INSPECT + "</body>"))
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [str(chromium), *FLAGS, *as_root, f"--user-data-dir={folder}/profile", copy.as_uri()]
        dump = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.findall(r"<body>(.*)</body>", dump, re.DOTALL)[0]))
    assert (seen["errors"], seen["broken"], seen["foreign"]) == ([], False, 0)
    return seen


def hovered(figure: Any, label: str) -> float:
    return float(re.findall(rf"^{label}: (.*)$", figure["hover"], re.MULTILINE)[0].replace("−", "-"))
