"""A real ipykernel, driven the way a front end drives it."""

import ast
import os
import re
import sys
import textwrap
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

ANSI = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Cell:
    """What a front end would show under one cell, once display updates are applied."""

    outputs: list = field(default_factory=list)  # (message type, content)
    reply: dict = field(default_factory=dict)

    def _data(self, mime):
        return [content["data"][mime] for _, content in self.outputs if mime in content.get("data", {})]

    @property
    def stream(self):
        return "".join(content["text"] for kind, content in self.outputs if kind == "stream")

    @property
    def text(self):
        """The streams, then the plain text of every display."""
        return self.stream + "\n".join(self._data("text/plain"))

    @property
    def html(self):
        return "\n".join(self._data("text/html"))

    @property
    def result(self):
        return next((c["data"]["text/plain"] for kind, c in self.outputs if kind == "execute_result"), None)

    @property
    def error(self):
        return self.reply.get("ename")

    @property
    def traceback(self):
        return ANSI.sub("", "\n".join(line for _, content in self.outputs for line in content.get("traceback", [])))

    def add(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "update_display_data":
            for _, shown in self.outputs:
                if shown.get("transient") == content["transient"]:
                    shown["data"] = content["data"]
        elif kind in ("stream", "display_data", "execute_result", "error"):
            self.outputs.append((kind, content))


class Kernel:
    """A kernel on loopback, working in `folder`."""

    def __init__(self, folder, env=None, python=sys.executable):
        self.folder = folder
        self.manager = KernelManager(ip="127.0.0.1")
        argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        environment = {**os.environ, "IPYTHONDIR": str(folder / ".ipython"), **(env or {})}
        self.manager.start_kernel(cwd=str(folder), env=environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def send(self, code, **options):
        return self.client.execute(textwrap.dedent(code).strip("\n"), stop_on_error=False, **options)

    def collect(self, request, timeout=180):
        """Wait for a cell that `send` started."""
        cell = Cell()
        while True:
            message = self.client.get_iopub_msg(timeout=timeout)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    break
                cell.add(message)
        while (reply := self.client.get_shell_msg(timeout=timeout))["parent_header"]["msg_id"] != request:
            pass
        cell.reply = reply["content"]
        return cell

    def wait_for_output(self, request, words, timeout=90):
        """Wait until a running cell shows the words. Gives all that it has shown, which `collect` will not."""
        cell = Cell()
        while words not in cell.text:
            message = self.client.get_iopub_msg(timeout=timeout)
            if message["parent_header"].get("msg_id") == request:
                cell.add(message)
        return cell.text

    def attempt(self, code, timeout=180):
        """Run a cell that may fail."""
        return self.collect(self.send(code), timeout)

    def run(self, code, timeout=180):
        """Run a cell that must succeed."""
        cell = self.attempt(code, timeout)
        assert cell.reply["status"] == "ok", cell.traceback or cell.text
        return cell

    def value(self, expression):
        """The literal that an expression gives, without running a cell."""
        request = self.send("", silent=True, user_expressions={"value": expression})
        answer = self.collect(request).reply["user_expressions"]["value"]
        assert answer["status"] == "ok", answer
        return ast.literal_eval(answer["data"]["text/plain"])

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
