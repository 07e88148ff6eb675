"""Servers on loopback for the tests of clients, and the way from a failed cell to its fix."""

import glob
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.needs import need_program


class _Service(BaseHTTPRequestHandler):
    """A GET gives its path and its cookie. A POST is a chat completion, for the right key only."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self._reply(200, f"{self.path} {self.headers['Cookie']}".encode(), ("Set-Cookie", "seen=1; Path=/"))

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text.upper()}}
        status = 200 if self.headers["Authorization"] == "Bearer made-up" else 401
        self._reply(status, json.dumps({"choices": [choice]}).encode(), ("Content-Type", "application/json"))

    def _reply(self, status, body, header):
        self.send_response(status)
        self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def web_service():
    """Gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def _listening(command, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([part.format(port=port) for part in command], stdout=subprocess.DEVNULL, **options) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.send_signal(2)


@contextmanager
def redis_server():
    need_program("redis-server")
    with _listening(["redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--save", ""]) as port:
        yield port


@contextmanager
def postgres_server():
    """Gives its port. The user `tester` has the password `made-up`."""
    need_program("pg_ctlcluster")
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            options["user"] = "postgres"
            shutil.chown(folder, "postgres")
        with open(f"{folder}/password", "w") as file:
            file.write("made-up")
        create = [f"{programs}/initdb", "data", "-N", "-U", "tester", "-A", "scram-sha-256", "--pwfile", "password"]
        subprocess.run(create, check=True, capture_output=True, **options)
        with _listening(
            [f"{programs}/postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-p", "{port}"], **options
        ) as port:
            while subprocess.run([f"{programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]).returncode == 1:
                time.sleep(0.05)
            yield port


CHAT = """
    from openai import OpenAI
    llm = OpenAI(base_url="{url}/v1", api_key="made-up", max_retries=0)
    def label(text):
        reply = llm.chat.completions.create(model="small", messages=[{{"role": "user", "content": text}}])
        return reply.choices[0].message.content
    first = label("warm")
"""


def finish_by_the_fix(kernel, job):
    """The job's cell fails; a bare `--fix` gives a cell; after that, the job's cell runs. Gives the fix's grade."""
    assert kernel.attempt(job, timeout=300).error
    kernel.run("%checkpickle --fix --timeout 300 -o found", timeout=600)
    kernel.run("fixes = [r.fix for r in (found if isinstance(found, (list, tuple)) else [found]) if r.fix]")
    assert kernel.value("len(fixes)") == 1, kernel.value("str(found)")
    kernel.run(kernel.value("fixes[0].code"))
    kernel.run(job, timeout=600)
    return kernel.value("str(fixes[0].safety)")
