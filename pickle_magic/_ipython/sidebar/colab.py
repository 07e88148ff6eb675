"""Colab's right-hand pane, which is the nearest thing that it has to a side panel."""

from __future__ import annotations

import sys

from pickle_magic import _log

_OFFERED = "Confirm Colab's question, then run the cell that it opens on the right."
_REFUSED = "Colab did not open its side pane. Choose Insert > Scratch code cell, and run `%picklebar` there."


def offer_side_pane() -> str:
    """Ask Colab for a scratch cell that holds `%picklebar`, and say what the user should do next.

    This is the request behind Colab's private `create_scratch_cell`, which would block the kernel until it is answered.
    """
    try:
        request = {"content": "%picklebar", "openInBottomPane": False}
        sys.modules["google.colab._message"].send_request("add_scratch_cell", request)
    except Exception:
        _log.caught("asking Colab for a scratch cell")
        return _REFUSED
    return _OFFERED
