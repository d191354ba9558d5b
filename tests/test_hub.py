"""Loading by hub id, against a stand-in for the hub on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

COMMIT = "a" * 40


@pytest.fixture
def published(mono):
    return mono


@pytest.fixture
def hub(published):
    files = {path.relative_to(published).as_posix(): path.read_bytes() for path in published.rglob("[!.]*.*")}
    files["README.md"] = b"---\nlicense: mit\n---\n"
    if "model.safetensors" in files:
        files["pytorch_model.bin"] = b"the same weights again"
    digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path, headers = self.path.partition("?")[0], {"X-Repo-Commit": COMMIT}
            status, name = 200, path.split("/", 5)[-1]
            self.server.asked.append(path)
            if "acme/tiny" not in path:
                status, body, headers = 404, b"{}", {"X-Error-Code": "RepoNotFound"}
            elif "/resolve/" in path:
                body, headers["ETag"] = files[name], digests[name]
            elif "/tree/" in path:
                body = json.dumps(
                    [{"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files]
                ).encode()
            else:
                body = json.dumps(
                    {"id": "acme/tiny", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
                ).encode()
            self.send_response(status)
            for header, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(header, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def generate(hub, folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(folder / "cache")}
    command = [sys.executable, "-m", "plancritic", "generate", "rain", "--duration", "0.2", "--json", *arguments]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)


def test_a_model_is_fetched_once_in_one_form_then_needs_no_network(hub, tmp_path):
    first = generate(hub, tmp_path, "--model", "acme/tiny", "--reward", "none")
    assert json.loads(first.stdout)["licence"] == "mit"
    assert not any(path.endswith(".bin") for path in hub.asked)
    hub.asked.clear()
    assert generate(hub, tmp_path, "--model", "acme/tiny", "--reward", "none").returncode == 0
    assert not hub.asked


def test_an_unknown_name_is_refused_before_any_weights_are_fetched(hub, tmp_path):
    result = generate(hub, tmp_path, "--model", "acme/tiny", "--reward", "acme/typo")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.splitlines() == [result.stderr.strip()]
    assert "'acme/typo' is not 'builtin', a folder, or a repository" in result.stderr
    assert not any(path.endswith(".safetensors") for path in hub.asked)


def test_an_unreachable_hub_gives_one_message(hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    result = generate(hub, tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "hub cannot be reached" in result.stderr


class TestACritic:
    @pytest.fixture
    def published(self, critics):
        return critics["state"]

    def test_it_loads_by_hub_id_then_needs_no_network(self, hub, tmp_path):
        arguments = ["--critic", "acme/tiny", "--duration", "0.7", "--search", "beam:4/2@16"]
        assert json.loads(generate(hub, tmp_path, *arguments).stdout)["critic"] == "acme/tiny"
        hub.asked.clear()
        assert generate(hub, tmp_path, *arguments).returncode == 0
        assert not hub.asked


class TestAReward:
    @pytest.fixture
    def published(self, clap):
        return clap

    def test_it_and_the_built_in_model_need_no_network_once_fetched(self, hub, builtin, tmp_path):
        (cache := tmp_path / "cache/hub").mkdir(parents=True)
        for encoder in Path(constants.HF_HUB_CACHE).glob("models--sentence-transformers--*"):
            (cache / encoder.name).symlink_to(encoder)
        for _ in range(2):
            hub.asked.clear()
            line = json.loads(generate(hub, tmp_path, "--reward", "acme/tiny", "--search", "sample").stdout)
        assert (line["model"], line["reward"], hub.asked) == ("builtin", "cosine:acme/tiny", [])


class TestOtherFormats:
    @pytest.fixture(params=["audiogen", "siren"])
    def published(self, request):
        return request.getfixturevalue(request.param)

    def test_they_load_by_hub_id_then_need_no_network(self, hub, tmp_path):
        for _ in range(2):
            hub.asked.clear()
            assert json.loads(generate(hub, tmp_path, "--model", "acme/tiny", "--reward", "none").stdout)["tokens"]
        assert not hub.asked
