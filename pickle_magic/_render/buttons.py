"""The buttons of a report's HTML form. They ask the dock, then Colab, and else use the clipboard.

Their scripts are constant and read what they need from the page, so no text of the user's is ever part of one.
`js/types/requests.d.ts` has the requests.
"""

from __future__ import annotations

import json
from typing import Any

from pickle_magic._render import style
from pickle_magic._render.markup import Markup, join, tag
from pickle_magic._render.view import FixView

_PRELUDE = (
    "const detail=JSON.parse(this.dataset.request),"
    "say=text=>this.closest('.pm-buttons').querySelector('.pm-said').textContent=text,"
    "ask=name=>!this.dispatchEvent(new CustomEvent('pickle-magic:'+name,{bubbles:true,cancelable:true,detail})),"
    "copy=async code=>{try{await navigator.clipboard.writeText(code);say('Copied. Paste it into a new cell.')}"
    "catch{const cell=this.closest('.pm-fix')?.querySelector('.pm-cell');say('Copy it by hand.');"
    "if(cell){cell.parentNode.open=true;getSelection().selectAllChildren(cell)}}},"
    "add=async code=>{try{await google.colab.notebook.addCell(code,'code');say('Inserted. Read it, then run it.')}"
    "catch{copy(code)}};"
)
_COPY = "copy(detail.code)"
_INSERT = "ask('insert-cell')?say(detail.problem||'Inserted. Read it, then run it.'):add(detail.code)"
_FIND = "ask('find-fix')?(this.disabled=!detail.problem,say(detail.problem||'Looking…')):add(detail.command)"
_APPLY = (
    "ask('edit-cells');say(detail.problem||'Edited. Nothing has run: run the notebook again from there.');"
    "if(!detail.problem)this.nextSibling.classList.add('pm-button')"
)
_UNDO = (
    "ask('edit-cells');say(detail.problem?'You have edited the cell since. Undo in the cell itself.':'Undone.');"
    "if(!detail.problem)this.classList.remove('pm-button')"
)


def find_fix(command: str) -> Markup:
    """A button that runs `command`, a `%checkpickle --fix` line, and shows its answer in the place of the report."""
    return _row(_button("Fix", _FIND, {"command": command}))


def for_fix(fix: FixView, name: str) -> Markup:
    """The buttons that apply, insert and copy the fix for the variable `name`."""
    after = [{"count": count, "source": source} for count, source in fix["builds_on"]]
    return _row(
        _apply_and_undo(fix),
        _button("Insert cell", _INSERT, {"code": fix["code"], "name": name, "after": after}),
        _button("Copy", _COPY, {"code": fix["code"]}),
    )


def _apply_and_undo(fix: FixView) -> Markup:
    edits = fix["edits"]
    if not edits or any(edit["cell"] is None for edit in edits):
        return Markup()
    forth = [{"cell": {"count": edit["cell"], "source": edit["before"]}, "to": edit["after"]} for edit in edits]
    back = [{"cell": {"count": edit["cell"], "source": edit["after"]}, "to": edit["before"]} for edit in edits]
    buttons = join(_button("Apply", _APPLY, {"edits": forth}), _button("Undo", _UNDO, {"edits": back}, shown=False))
    return tag("span", "display:none", buttons, class_="pm-with-dock")


def _row(*buttons: Markup) -> Markup:
    return tag("div", "", *buttons, tag("span", style.SMALL, class_="pm-said", role="status"), class_="pm-buttons")


def _button(label: str, script: str, request: dict[str, Any], *, shown: bool = True) -> Markup:
    attributes = {
        "class": "pm-button" if shown else "",
        "onclick": _PRELUDE + script,
        "data-request": json.dumps(request),
    }
    return tag("button", "display:none", label, type="button", **attributes)
