"""What the kernel's half of the widget says and hears, over the comm of a real kernel."""

import json
import time

import pytest
from IPython.core.error import UsageError

from support.kernel import Kernel

WIDGET = "application/vnd.jupyter.widget-view+json"


class Front:
    """Stands where the page does, and keeps every message of the kernel's."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.heard = []

    def _until_idle(self, request):
        start = len(self.heard)
        while True:
            self.heard.append(message := self.kernel.client.get_iopub_msg(timeout=120))
            mine = message["parent_header"].get("msg_id") == request
            if mine and message["content"].get("execution_state") == "idle":
                return self.heard[start:]

    def run(self, code):
        messages = self._until_idle(self.kernel.send(code))
        assert contents(messages, "error") == []
        return messages

    def open(self, code=""):
        """A new sidebar on a new namespace."""
        self.run("get_ipython().config.pop('PickleMagic', None)\n%reload_ext pickle_magic\n%reset -f")
        self.heard.clear()
        opened = contents(self.run(f"{code}\n%picklebar"), "comm_open")
        [widget] = (content for content in opened if content["comm_id"].startswith("pickle-magic-sidebar-"))
        self.comm, self.state = widget["comm_id"], widget["data"]["state"]
        self.settle()

    def send(self, data, kind="comm_msg"):
        message = self.kernel.client.session.msg(kind, {"comm_id": self.comm, "data": data})
        self.kernel.client.shell_channel.send(message)
        return self._until_idle(message["header"]["msg_id"])

    def ask(self, content):
        return self.send({"method": "custom", "content": content})

    def settle(self):
        deadline = time.monotonic() + 120
        while self.ask({"type": "ping"}) and said(self.heard, "patch")[-1]["status"]["busy"]:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    @property
    def rows(self):
        rows = {}
        for patch in [self.state["table"], *said(self.heard, "patch")]:
            rows = {name: row for name, row in rows.items() if name not in patch["removed"]}
            rows |= {row["name"]: row for row in patch["changed"]}
        return rows


def contents(messages, kind):
    return [message["content"] for message in messages if message["msg_type"] == kind]


def said(messages, kind):
    custom = [content["data"].get("content", {}) for content in contents(messages, "comm_msg")]
    return [content for content in custom if content.get("type") == kind]


def plain_texts(messages, kind):
    return [content["data"]["text/plain"] for content in contents(messages, kind)]


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("sidebar"))
    yield Front(kernel)
    kernel.close()


def test_only_what_changed_is_sent_and_a_tree_only_when_asked_for(front):
    front.open("import threading\nglobals().update({f'v{n}': [n] for n in range(500)})")
    assert len(front.rows) == 500
    start = len(front.heard)
    front.run("v7.append(threading.Lock()); del v8")
    front.settle()
    patches = said(front.heard[start:], "patch")
    assert {row["name"] for patch in patches for row in patch["changed"]} == {"v7"}
    assert [name for patch in patches for name in patch["removed"]] == ["v8"]
    assert len(json.dumps(patches)) < 3000
    assert front.rows["v7"]["culprits"] == [["v7[1]", "lock"]]

    assert said(front.heard, "detail") == []
    [detail] = said(front.ask({"type": "detail", "name": "v7"}), "detail")
    assert detail["view"]["tree"]["children"][0]["role"] == "culprit"
    assert "cannot pickle '_thread.lock' object" in detail["text"]


def test_a_row_lists_like_culprits_once_and_others_by_their_variables(front):
    front.open("import threading\nown = threading.Lock()\nlocks = [own, *(threading.Lock() for _ in range(400))]")
    assert front.rows["locks"]["culprits"] == [["own", "lock"], ["locks[1], …", "lock"]]
    assert front.rows["locks"]["remark"] == "401 culprits"


def test_patches_are_numbered_and_the_table_is_the_sum_of_them(front):
    front.open("a = 1")
    front.run("b = 2")
    front.run("del a")
    front.settle()
    revisions = [patch["revision"] for patch in said(front.heard, "patch")]
    assert revisions == list(range(1, len(revisions) + 1))
    assert said(front.ask({"type": "ping"}), "pong")[0]["revision"] == revisions[-1]
    for answer in (front.ask({"type": "resend"}), front.send({"method": "request_state"})):
        table = contents(answer, "comm_msg")[0]["data"]["state"]["table"]
        assert (table["revision"], [row["name"] for row in table["changed"]]) == (revisions[-1], ["b"])


MALFORMED = [
    None,
    7,
    "ping",
    [],
    {},
    {"type": None},
    {"type": ["ping"]},
    {"type": "launch", "name": "a"},
    {"type": "detail"},
    {"type": "detail", "name": ["a"]},
    {"type": "detail", "name": "missing"},
    {"type": "fix", "name": "print('run')"},
    {"type": "check", "name": {"a": 1}},
    {"type": "ignore-name", "name": "*"},
    {"type": "ignore-type", "name": 1},
    {"type": "pause", "paused": "yes"},
    {"type": "target", "target": "nowhere"},
    {"type": "target", "target": {}},
    {"type": "unignore", "among": "target", "pattern": "a"},
    {"type": "unignore", "among": ["names"], "pattern": "a"},
    {"type": "unignore", "among": "names", "pattern": None},
]


def test_malformed_messages_are_ignored(front):
    front.open("a = 1")
    for content in MALFORMED:
        assert {message["msg_type"] for message in front.ask(content)} == {"status"}, content
    update = {"method": "update", "state": {"targets": 3, "inline": "no", "_esm": ""}, "buffer_paths": []}
    assert {message["msg_type"] for message in front.send(update)} == {"status"}
    front.run("b = 2")
    front.settle()
    assert set(front.rows) == {"a", "b"}


def test_one_widget_stands_under_one_cell_until_the_dock_takes_it(front):
    front.open()
    again = front.run("%picklebar  # once more")
    assert contents(again, "comm_open") == []
    assert plain_texts(again, "update_display_data") == ["The sidebar moved to another cell."]
    [shown] = contents(again, "display_data")
    assert shown["data"][WIDGET]["model_id"] == front.comm
    [replaced] = contents(front.ask({"type": "docked"}), "update_display_data")
    assert replaced["transient"] == shown["transient"]
    assert replaced["data"] == {"text/plain": "The sidebar is in the right side panel."}


@pytest.mark.parametrize("ending", ["%picklebar off", "%unload_ext pickle_magic", "%reload_ext pickle_magic"])
def test_closing_leaves_no_comm_and_no_work(front, ending):
    front.open()
    opened = {content["comm_id"] for content in contents(front.heard, "comm_open")}
    closing = front.run(ending)
    assert {content["comm_id"] for content in contents(closing, "comm_close")} == opened
    assert plain_texts(closing, "update_display_data") == ["The sidebar was closed."]
    assert contents(front.run("a = 1"), "comm_msg") == []


def test_a_page_that_closes_the_comm_ends_the_watch_and_a_new_one_can_start(front):
    front.open()
    front.send({}, "comm_close")
    assert contents(front.run("a = 1"), "comm_msg") == []
    [shown] = contents(front.run("%picklebar"), "display_data")
    assert shown["data"][WIDGET]["model_id"] != front.comm


def test_closing_a_paused_sidebar_lets_picklewatch_go_on(front):
    front.open("import threading\n%picklewatch\n%config PickleMagic.cell_budget = 60")
    front.ask({"type": "pause", "paused": True})
    front.run("%picklebar off")
    assert "lock" in "".join(plain_texts(front.run("job = [threading.Lock()]"), "display_data"))


@pytest.mark.parametrize(("line", "message"), [("", "in a terminal, use %picklewatch"), ("of", "takes `off`")])
def test_misuse_gets_one_line(notebook, line, message):
    notebook.run("%load_ext pickle_magic")
    with pytest.raises(UsageError, match=message):
        notebook.shell.run_line_magic("picklebar", line)
