"""The page, in headless Chromium, against servers that the tests start on loopback."""

import http.client
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest
import soundfile
from conftest import HOSTILE
from playwright.sync_api import expect, sync_playwright

import plancritic

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=30_000)


@contextmanager
def serving(folder, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "plancritic", "serve", "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.address = next(line for line in server.stderr if line.startswith("Serving on")).split()[2]
            yield server
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("served")).joinpath("secret.txt").write_text("mine")
    with serving(folder, "--device", "cpu") as running:
        running.folder = folder
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens a page as a new visitor. Whatever it asks of another host is stopped, and fails the test."""
    contexts, elsewhere = [], []

    def open_page(address):
        contexts.append(context := browser.new_context())
        context.route(
            re.compile(r"^https?://(?!127\.0\.0\.1)"),
            lambda route: (elsewhere.append(route.request.url), route.abort()),
        )
        page = context.new_page()
        page.received = []
        page.on("requestfinished", lambda request: page.received.append(request))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not elsewhere


def ask(page, prompt, duration=1, effort=2, seed=""):
    page.locator("#prompt").get_by_role("textbox").fill(prompt)
    for label, value in (("Duration", duration), ("number input for Effort", effort), ("Seed", seed)):
        page.get_by_label(label).fill(str(value))
    page.get_by_role("button", name="Generate").click()


def download(page, seed):
    expect(page.locator("#guided-figures")).to_contain_text(f"seed {seed} ")
    # The player changes a moment after the figures do.
    expect(page.locator(f"#guided a[href$='-{seed}.wav']").first).to_be_attached()
    with page.expect_download() as started:
        page.locator("#guided").get_by_label("Download").first.click()
    return started.value.path()


def test_two_visitors_at_once_each_download_the_clip_that_the_command_makes(server, visit, command, tmp_path):
    asked = {1: "<img src=x onerror=alert(1)> a dog barks, then **rain** falls", 2: "church bells"}
    pages = {seed: visit(server.address) for seed in asked}
    for seed, page in pages.items():
        ask(page, asked[seed], seed=seed)
    for seed, page in pages.items():
        command(
            "generate", asked[seed], "-o", "a.wav", "--seed", seed, "--duration", 1, "--budget", 100, "--device", "cpu"
        )
        assert download(page, seed).read_bytes() == (tmp_path / "a.wav").read_bytes()
        expect(page.locator("#status .asked")).to_have_text(asked[seed])
        expect(page.locator("#search img")).to_be_visible()
    page.get_by_role("button", name="Extend this take").click()
    expect(page.get_by_role("radio")).to_have_count(2)
    expect(page.locator("#guided-figures")).to_contain_text("106 tokens")
    assert soundfile.info(download(page, 2)).duration == 2
    page.get_by_role("button", name="Another take").click()
    expect(page.get_by_role("radio")).to_have_count(3)
    page.get_by_role("radio").first.click()
    assert download(page, 2).read_bytes() == (tmp_path / "a.wav").read_bytes()


def test_limits_are_explained_and_cancel_stops_the_work(server, visit):
    page = visit(server.address)
    for asked, message in (
        (("rain", 61), "from 0.1 to 60"),
        (("<b>a saxophone</b>",), 'no sound in "<b>a saxophone</b>"'),
    ):
        ask(page, *asked)
        expect(page.get_by_role("alert").filter(has_text=message)).to_be_visible()
    ask(page, "rain", duration=60, effort=64)
    expect(page.locator("#status")).to_contain_text(re.compile(r"Generating.*%", re.DOTALL))
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_contain_text("Cancelled")
    assert any(psutil.Process(server.pid).cpu_percent(0.3) < 10 for _ in range(50))
    ask(page, "rain", seed=5)
    assert soundfile.info(download(page, 5)).duration == 1


def test_it_serves_nothing_but_its_own_files_and_only_on_loopback(server):
    def status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(urlsplit(server.address).netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    for name in ("secret.txt", server.folder / "secret.txt", server.address, "%2e%2e/secret.txt"):
        assert status(f"/gradio_api/file={name}") == 403
    assert (status("/"), status("/gradio_api/upload", "POST"), status("/", Host="elsewhere.test")) == (200, 403, 400)
    listening = [one.laddr.ip for one in psutil.Process(server.pid).net_connections() if one.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_a_vote_is_blind_and_outlives_the_server(evaluated, visit, tmp_path):
    folder = shutil.copytree(evaluated, tmp_path / "study")
    for votes in (1, 2):
        with serving(tmp_path, "--study", folder) as server:
            page = visit(server.address)
            expect(page.locator("#count")).to_have_text("Your votes: 0")
            assert page.locator("#asked").inner_text().strip() in HOSTILE
            page.get_by_role("button", name="Vote").click()
            expect(page.get_by_role("alert").filter(has_text="Answer both")).to_be_visible()
            for question, answer in (("#follows", "A"), ("#natural", "No difference")):
                page.locator(question).get_by_label(answer, exact=True).click()
            page.get_by_role("button", name="Vote").click()
            expect(page.locator("#count")).to_have_text("Your votes: 1")
            own = [request for request in page.received if not re.search(r"^blob:|/assets/|/static/", request.url)]
            seen = b"".join(request.url.encode() + request.response().body() for request in own)
            assert b"clip.wav" in seen
            keys = [path.name for path in folder.glob("clips/*")]
            assert not [word for word in ("best-of", str(folder), *keys) if word.encode() in seen]
            server.kill()
        assert plancritic.votes(folder)[0].votes == votes
