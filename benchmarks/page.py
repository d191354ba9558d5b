"""The page's resident memory over twenty requests in a row from Chromium, and each request's seconds."""

import argparse
import shutil
import subprocess
import sys
import time

import psutil
from playwright.sync_api import expect, sync_playwright


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="16")
    parser.add_argument("--requests", type=int, default=20)
    parser.add_argument("--port", default="7861")
    given = parser.parse_args()
    command = [sys.executable, "-m", "plancritic", "serve", "--port", given.port]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            address = next(line for line in server.stderr or [] if line.startswith("Serving on")).split()[2]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(address)
            page.locator("#prompt").get_by_role("textbox").fill("a dog barks, then rain falls")
            page.get_by_label("number input for Effort").fill(given.effort)
            for seed in range(1, given.requests + 1):
                page.get_by_label("Seed").first.fill(str(seed))
                started = time.perf_counter()
                page.get_by_role("button", name="Generate").click()
                expect(page.locator("#guided-figures")).to_contain_text(f"seed {seed} ", timeout=120_000)
                resident = psutil.Process(server.pid).memory_info().rss
                print(f"{seed}: {resident / 1e6:.0f} MB, {time.perf_counter() - started:.1f} s", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
