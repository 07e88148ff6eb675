"""What a cell has set in one of the user's modules. A worker imports the module anew, and would not have that."""

from __future__ import annotations

import sys

from pickle_magic._fixes.judge import facts, in_worker
from pickle_magic._fixes.trial import Trial
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import module_name
from pickle_magic._inspect.static import home_module, is_module, nested_code


def changed_modules(trial: Trial) -> list[tuple[str, str]]:
    """The modules that the shipped code uses, each with a variable that it reads and that a new import would lack."""
    scene = trial.scene
    names = {module_name(value) for value in scene.shipped if is_module(value)} | set(map(home_module, scene.functions))
    own = sorted(name for name in names if name in sys.modules and name != "__main__" and is_user_module(name))
    if not own or scene.spec.only_copies or scene.spec.role == "fork":
        return []
    used = {name for function in scene.functions for code in nested_code(function.__code__) for name in code.co_names}
    changed = []
    for module, fresh in trial.ask_worker(in_worker.module_settings, own):
        here = facts.plain_settings(sys.modules[module])
        is_called = any(callable(vars(sys.modules[module]).get(name)) for name in used)
        differing = [name for name in here if here[name] != fresh.get(name) and (name in used or is_called)]
        changed += [(module, name) for name in differing[:1]]
    return changed
