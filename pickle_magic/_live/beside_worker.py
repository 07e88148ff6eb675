"""The program that a worker starts to load payloads. It runs from a copy of this package that came with them."""

from __future__ import annotations

import json
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from pickle_magic._isolation.load.attempt import Payload
from pickle_magic._isolation.load.client import Loader
from pickle_magic._targets.transport import Worker


def main(folder_name: str) -> None:
    """Print how each load went, as one line of JSON."""
    folder = Path(folder_name).resolve()
    request = json.loads((folder / "request.json").read_text())
    deadline = time.monotonic() + request["seconds"]
    sys.path[:] = request["path"]
    results = []
    with closing(Loader(folder)) as loader:
        for name, is_whole in zip(request["payloads"], request["whole"], strict=True):
            file = folder / name
            payload = Payload(str(file), Worker(inherits_path=True), file.stat().st_size, is_whole, False)
            results.append(asdict(loader.load(payload, deadline - time.monotonic(), lambda: None)))
    print(json.dumps(results))
