"""`hf://` against a hub of our own on loopback. huggingface_hub judges the cache."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import onnx
import pytest
from huggingface_hub import scan_cache_dir, try_to_load_from_cache

import sardonyx as sx
from samples import dense, normal, written


class Hub(BaseHTTPRequestHandler):
    """Serves `acme/net`, and redirects to another server for its weights, as the hub does for large files."""

    def do_GET(self):
        hub, path = self.server, unquote(self.path)
        hub.requests.append((path, self.headers["Authorization"]))
        commit = hashlib.sha1(repr(hub.files).encode()).hexdigest()
        name = path.removeprefix(f"/acme/net/resolve/{commit}/").removeprefix("/large/")
        etag = f'"{hashlib.sha256(hub.files.get(name, b"")).hexdigest()}"'
        if path in ("/api/models/acme/net/revision/main", "/api/models/acme/net/revision/refs/pr/1"):
            self.answer(
                200,
                json.dumps({"sha": commit, "siblings": [{"rfilename": name} for name in hub.files]}).encode(),
            )
        elif name not in hub.files:
            self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"} if "acme/net/" in path else {})
        elif name.endswith("weights") and hub.storage:
            self.answer(302, b"", {"Location": f"{hub.storage}/large/{name}", "X-Linked-Etag": etag})
        else:
            self.answer(200, hub.files[name], {"ETag": etag if self.command == "HEAD" else "of-a-proxy"})

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(command, monkeypatch, tmp_path):
    onnx.save(dense()[0], "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    files = {"onnx/model.onnx": Path("net.onnx").read_bytes(), "onnx/weights": Path("weights").read_bytes()}
    files |= {"config.json": b"{}", "onnx/model_fp16.onnx": b"", "pytorch_model.bin": b""}
    hub, storage = servers = [ThreadingHTTPServer(("127.0.0.1", 0), Hub) for _ in range(2)]
    for server in servers:
        vars(server).update(files=files, requests=[], storage=None, cut_at=None)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
    hub.storage, hub.other = f"http://127.0.0.1:{storage.server_port}", storage
    for name in "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}/")
    yield hub
    for server in servers:
        server.shutdown()
        server.server_close()


def assert_runs(address):
    x = normal(2, 4)
    np.testing.assert_allclose(sx.load(address).run({"x": x})["y"], np.maximum(x @ dense()[1], 0), atol=1e-6)


def test_a_download_fills_the_usual_cache_with_only_what_the_model_needs(hub):
    assert_runs("hf://acme/net")
    [repository] = scan_cache_dir("home/hub").repos
    [revision] = repository.revisions
    assert {file.file_name for file in revision.files} == {"model.onnx", "weights", "config.json"}
    cached = Path(try_to_load_from_cache("acme/net", "onnx/weights", cache_dir="home/hub"))
    assert cached.resolve().name == hashlib.sha256(hub.files["onnx/weights"]).hexdigest()

    hub.requests.clear()
    assert_runs("hf://acme/net@refs/pr/1/onnx/model.onnx")
    assert [path for path, _ in hub.requests] == ["/api/models/acme/net/revision/refs/pr/1"]


def test_the_token_goes_to_the_hub_alone(hub, monkeypatch):
    Path("home").mkdir()
    written("home/token", "stored\n")
    assert_runs("hf://acme/net")
    assert {token for _, token in hub.requests} == {"Bearer stored"}
    assert [token for _, token in hub.other.requests] == [None]
    monkeypatch.setenv("HF_TOKEN", "given")
    assert_runs("hf://acme/net")
    assert hub.requests[-1][1] == "Bearer given"


def test_the_cache_serves_offline_and_when_the_hub_is_down(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(sx.Error, match="HF_HUB_OFFLINE is set"):
        sx.load("hf://acme/net")
    assert not hub.requests
    monkeypatch.delenv("HF_HUB_OFFLINE")
    assert_runs("hf://acme/net")
    hub.cut_at = 0
    assert_runs("hf://acme/net")
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "true")
    assert_runs("hf://acme/net")
    assert not hub.requests


def test_a_download_that_breaks_off_leaves_no_file(hub):
    hub.other.cut_at = 10
    with pytest.raises(sx.Error, match="onnx/weights: the download broke off"):
        sx.load("hf://acme/net")
    assert len(list(Path("home/hub/models--acme--net/blobs").iterdir())) == 2
    hub.other.cut_at = None
    assert_runs("hf://acme/net")


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://acme/other", "it does not exist, or is private"),
        ("hf://acme/net@v9", "no such revision"),
        ("hf://acme/net/onnx/modl.onnx", 'did you mean "onnx/model.onnx"'),
        ("hf://acme", "is not of the form"),
        ("hf://acme/net/../../x.onnx", "is not of the form"),
    ],
)
def test_a_wrong_address_names_its_cause(hub, command, address, cause):
    assert cause in command("inspect", address, status=1).err


def test_a_file_of_the_hub_cannot_leave_the_cache(hub, command):
    hub.files.clear()
    hub.files["../../../../escaped.onnx"] = b""
    assert "outside its folder" in command("inspect", "hf://acme/net", status=1).err
    assert not list(Path().rglob("escaped.onnx"))
