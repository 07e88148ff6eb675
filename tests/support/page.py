"""A subscriber that knows only what the batches say, as the sidebar's page does. It runs in the watched process."""

import time

import pickle_magic
from pickle_magic._ipython.watch.rows import verdict


class Page:
    def __init__(self, shell):
        self.shell = shell
        self.watcher = shell.find_line_magic("picklewatch").__self__._watcher
        self.rows = {}
        self.batches = self.rows_sent = 0
        self.changed_at = {}
        self.activities = set()
        self.open()

    def open(self):
        self.watcher.subscribe(self.hear)
        self.rows.clear()
        self.hear(self.watcher.everything())

    def close(self):
        self.watcher.unsubscribe(self.hear)

    def hear(self, update):
        self.last = update
        self.batches += 1
        self.rows_sent += len(update.changed)
        self.activities.add(update.activity)
        for name in update.removed:
            self.rows.pop(name, None)
        for row in update.changed:
            self.rows[row.name] = row
            if row.state != "stale":
                self.changed_at[row.name] = time.time()

    def checked(self, name):
        row = self.rows[name]
        return row.checked if row.state == "stale" else max(row.checked, self.last.swept, key=lambda m: m.generation)

    def state(self, name):
        return self.rows[name].state if self.checked(name) == self.last.now else "stale"

    def states(self):
        return {name: self.state(name) for name in self.rows}

    @property
    def settled(self):
        return not self.last.busy

    def shown(self):
        return {name: _outline(self.state(name), row.report) for name, row in self.rows.items()}

    def fresh(self, names):
        """What `shown` must give, by an explicit check of each variable."""
        namespace, target = self.shell.user_ns, self.last.target
        reports = [pickle_magic.check(namespace[name], name=name, target=target, load=False) for name in names]
        return {report.name: _outline(verdict(report), report) for report in reports}


def _outline(state, report):
    return state, report is not None and (report.type_name, [(c.expression, c.type_name) for c in report.culprits])
