"""`laso serve` as a process, on loopback."""

import base64
import contextlib
import gzip
import http.client
import io
import json
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import sys
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.examples import command

pytestmark = pytest.mark.slow


def body_of(content):
    return json.dumps({"instances": [{"b64": base64.b64encode(content).decode()}]}).encode()


def test_it_answers_32_clients_and_past_stalled_uploads_and_finishes_its_requests_on_sigterm(
    exported, scene_data
):
    photo = scene_data.split("validation").images[0].read()
    with subprocess.Popen(
        command("serve", f"--model={exported}", "--port=0"), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = urllib.parse.urlsplit(server.stdout.readline().split()[1])
            assert url.hostname == "127.0.0.1"

            def errors(client):
                connection, found = http.client.HTTPConnection(url.netloc, timeout=120), set()
                for _ in range(5):
                    connection.request("POST", url.path, body_of(photo[:99] if client % 10 == 0 else photo))
                    found.add(bool(json.load(connection.getresponse())["predictions"][0]["error"]))
                return found

            with ThreadPoolExecutor(32) as pool:
                assert list(pool.map(errors, range(32))) == [{client % 10 == 0} for client in range(32)]

            head = f"POST {url.path} HTTP/1.1\r\nHost: a\r\n".encode()
            starts = [b"Transfer-Encoding: chunked\r\n\r\n64\r\n", b"Content-Length: 64000000\r\n\r\n"]
            with contextlib.ExitStack() as stalled:
                for start in 3 * starts:
                    upload = stalled.enter_context(socket.create_connection((url.hostname, url.port)))
                    upload.sendall(head + start + bytes(100))
                errors(1)
                large = http.client.HTTPConnection(url.netloc, timeout=25)  # Those time out after 30 seconds.
                large.request("POST", url.path, body_of(bytes(5_000_000)))
                assert large.getresponse().status == 200

            slow, body = http.client.HTTPConnection(url.netloc, timeout=120), body_of(photo)
            slow.request("POST", url.path, body[:10], {"Content-Length": str(len(body))})
            errors(1)  # Once this is answered, the earlier request has been seen.
            silent = socket.create_connection((url.hostname, url.port))
            server.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(1)
            slow.send(body[10:])
            assert json.load(slow.getresponse())["predictions"][0]["error"] == ""
            assert server.wait(25) == 0  # Sooner than the silent connection would time out.
            silent.close()
        finally:
            server.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_oversized_requests_from_many_clients_are_refused_under_a_cap_of_2_gb(exported, scene_data):
    import resource

    Image.new("1", (15_000, 15_000)).save(vast := io.BytesIO(), "PNG")
    part = b'--x\r\nContent-Disposition: form-data; name="a"; filename="a"\r\n\r\n\r\n'
    attempts = [
        (b'{"instances": [' + b"[]," * 20_000_000 + b"[]]}", {}, 413),
        (b'{"instances": [{"b64": "\\ud83d\\ude00' + b"A" * 60_000_000 + b'"}]}', {}, 400),
        (body_of(bytes(45_000_000)), {}, 200),
        (bytes(100_000_000), {"Content-Type": "image/png"}, 413),
        ([bytes(1_000_000)] * 70, {"Content-Type": "image/png"}, 413),  # In chunks, with no length.
        (gzip.compress(bytes(100_000_000)) * 50, {"Content-Encoding": "gzip"}, 413),
        (part * 900_000, {"Content-Type": "multipart/form-data; boundary=x"}, 413),
        (vast.getvalue(), {"Content-Type": "image/png"}, 200),
    ]
    with subprocess.Popen(
        command("serve", f"--model={exported}", "--port=0"), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = urllib.parse.urlsplit(server.stdout.readline().split()[1])
            resource.prlimit(server.pid, resource.RLIMIT_DATA, (2 * 10**9,) * 2)

            def post(body, headers, *_):
                connection = http.client.HTTPConnection(url.netloc, timeout=600)
                connection.request("POST", url.path, body, headers)
                answer = connection.getresponse()
                return answer.status, json.load(answer).get("predictions", [{}])[0].get("error")

            with ThreadPoolExecutor(32) as pool:
                answers = list(pool.map(lambda attempt: post(*attempt), attempts * 4))
            assert [status for status, _ in answers] == [status for _, _, status in attempts] * 4
            assert "50 megapixels" in answers[-1][1]
            assert post(body_of(scene_data.split("validation").images[0].read()), {}) == (200, "")
            status = pathlib.Path(f"/proc/{server.pid}/status").read_text()
            assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 2_000_000
        finally:
            server.kill()


def test_it_ends_cleanly_after_a_change_of_version(exported, scene_data, tmp_path):
    pytest.importorskip("openvino")
    shutil.copytree(exported, tmp_path / "shapes" / "1")
    shutil.copytree(exported, tmp_path / "next")
    arguments = command("serve", f"--model={tmp_path / 'shapes'}", "--port=0", "--engine=openvino")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = urllib.parse.urlsplit(server.stdout.readline().split()[1])
            (tmp_path / "next").rename(tmp_path / "shapes" / "2")
            assert any("Serving version 2" in line for line in server.stderr)
            connection = http.client.HTTPConnection(url.netloc, timeout=120)
            connection.request("POST", url.path, body_of(scene_data.split("validation").images[0].read()))
            assert json.load(connection.getresponse())["predictions"][0]["error"] == ""
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
        finally:
            server.kill()
