"""`laso serve` as a process, on loopback."""

import base64
import http.client
import json
import signal
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.examples import command

pytestmark = pytest.mark.slow


def body_of(content):
    return json.dumps({"instances": [{"b64": base64.b64encode(content).decode()}]}).encode()


def test_it_answers_32_clients_and_finishes_its_requests_on_sigterm(exported, scene_data):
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

            slow, body = http.client.HTTPConnection(url.netloc, timeout=120), body_of(photo)
            slow.request("POST", url.path, body[:10], {"Content-Length": str(len(body))})
            errors(1)  # Once this is answered, the earlier request has been seen.
            server.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(1)
            slow.send(body[10:])
            assert json.load(slow.getresponse())["predictions"][0]["error"] == ""
            assert server.wait(60) == 0
        finally:
            server.kill()
