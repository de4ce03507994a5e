"""Against the real client, and a hub of one file on loopback whose main branch has moved on."""

import hashlib
import http.server
import pathlib
import threading

import pytest
from huggingface_hub import constants

from laso_tf.backbones import downloads
from laso_tf.backbones.presets import PRESETS
from laso_tf.errors import UserError

COMMIT, CONTENT = "1" * 40, b"the weights"


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        self.server.tokens.add(self.headers["Authorization"])
        pinned = f"/resolve/{COMMIT}/" in self.path
        content = self.server.content if pinned else b"later weights"
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", COMMIT if pinned else "2" * 40)
        self.send_header("ETag", hashlib.sha256(CONTENT if pinned else content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.requests, server.tokens = CONTENT, 0, set()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        pin = (COMMIT, {downloads.WEIGHTS: hashlib.sha256(CONTENT).hexdigest()})
        monkeypatch.setitem(downloads.PINS, "some/model", pin)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch():
    return pathlib.Path(downloads.download("some/model"))


def test_the_pinned_commit_is_fetched_once_and_hashed_once(hub, monkeypatch, tmp_path):
    path, requests = fetch(), hub.requests
    while next((tmp_path / "assets").glob("*/*/[!.]*")).stat().st_mtime_ns <= path.stat().st_ctime_ns:
        fetch()  # File times tick coarsely.
    monkeypatch.delattr(downloads, "sha256")
    assert (fetch().read_bytes(), hub.requests) == (CONTENT, requests)


@pytest.mark.parametrize("damaged", [b"", CONTENT[:4], CONTENT.upper()])
def test_a_damaged_file_is_fetched_again(damaged, hub, capsys):
    fetch().write_bytes(damaged)
    assert fetch().read_bytes() == CONTENT
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sent", "message"), [(CONTENT.upper(), "arrived changed"), (b"", "Could not download")]
)
def test_a_bad_answer_is_refused_and_trying_again_mends_it(sent, message, hub):
    hub.content = sent
    with pytest.raises(UserError, match=message):
        fetch()
    hub.content = CONTENT
    assert fetch().read_bytes() == CONTENT


def test_every_backbones_weights_are_pinned():
    for repository, filename in (each.hub for each in PRESETS.values() if each.hub):
        assert (len(downloads.PINS[repository][0]), len(downloads.pinned_hash(repository, filename))) == (
            40,
            64,
        )


def test_the_users_token_is_not_sent_for_public_files(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert fetch().read_bytes() == CONTENT
    assert hub.tokens == {None}
