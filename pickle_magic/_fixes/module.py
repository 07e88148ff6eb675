"""A new module that holds notebook definitions, and all that they need, for workers that find code by name."""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from pickle_magic._fixes import handles, redefine, rewrite
from pickle_magic._fixes.changes import Changes, keeps_data
from pickle_magic._fixes.names import free_names, is_immutable, is_literal_of
from pickle_magic._fixes.plan import Block, Plan
from pickle_magic._fixes.recipe import Order, Recipe, imports_of, settings_of
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repeatable import require_repeatable
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import module_name
from pickle_magic._inspect.static import class_qualname, is_module
from pickle_magic._source.bindings import bindings, current_binding
from pickle_magic._source.definitions import assigned_value
from pickle_magic._source.parsed import Named, Source

FUTURE = "from __future__ import annotations"
_FIRST: Order = (-1, 0)
_ONLY_IN_IPYTHON = frozenset({"get_ipython", "display", "globals"})


@dataclass(frozen=True)
class Module:
    name: str
    text: str
    unrepaired: str  # the same without the plan's edits, for comparing with the notebook
    before: str  # the user's source in it
    definitions: tuple[str, ...]  # the functions and classes that moved
    copied: tuple[str, ...]  # every name that must mean the same in the module as in the notebook
    has_state: bool  # its code changes or holds something of which the kernel should keep using its own


def write_module(plan: Plan) -> Module | None:
    scene = plan.scene
    wanted = list(plan.moves)
    new = plan.functions if scene.needs_a_module else {}
    if scene.needs_a_module:
        wanted += [class_qualname(cls).partition(".")[0] for cls, _ in plan.methods.values()]
    if not wanted and not new:
        return None
    contents = _Contents(plan)
    for name in [*wanted, *(name for block in new.values() for name in free_names(block.code))]:
        if name not in new:
            contents.take(name)
    if new and (changed := contents.changed_global([block.code for block in new.values()])):
        raise NoFix(f"the function would have to move to a module, and would then change that module's `{changed}`")
    blocks = [block for _, block in sorted(contents.blocks.items())]
    imports = "\n".join([FUTURE] * scene.postpones_annotations + sorted(contents.imports))
    name = _unused_name(plan)
    if contents.values:
        plan.effects.append(
            f"the moved code uses {_listed(contents.values)} as in {name}.py, whatever a later cell does"
        )
    plan.effects.append(
        f"the cell writes {name}.py, which workers on other machines need too; redefining a name here undoes the fix"
    )
    return Module(
        name=name,
        text=_joined([imports, *(block.code for block in (*blocks, *new.values()))]),
        unrepaired=_joined([imports, *(block.before or block.code for block in blocks)]),
        before=_joined([block.before for block in (*blocks, *new.values())]).rstrip(),
        definitions=tuple(contents.definitions),
        copied=(*contents.definitions, *contents.values, *contents.imported),
        has_state=contents.has_handle or bool(contents.changed_global([])),
    )


def install(plan: Plan, module: Module) -> Block:
    """The part of the cell that writes the module and puts it to use."""
    scene, name = plan.scene, module.name
    path, source = plan.name("module_file"), plan.name("module_source")
    lines = [
        f"{source} = {rewrite.quoted_block(module.text)}",
        f"{path} = {plan.module('pathlib')}.Path({rewrite.quoted(name + '.py')})",
        f"if not {path}.exists():",
        f'    {path}.write_text({source}, encoding="utf-8")',
        f"    {plan.module('importlib')}.invalidate_caches()",
        f'elif {path}.read_text(encoding="utf-8") != {source}:',
        f'    raise FileExistsError("{name}.py has other contents, and is not overwritten")',
        "",
    ]
    imported = list(plan.functions) if scene.needs_a_module else []
    if module.definitions and (module.has_state or scene.is_held_elsewhere(module.definitions)):
        lines += [f"import {name}", "", *_adoption(plan, module)]
    else:
        imported = [*module.definitions, *imported]
    if imported:
        lines.append(f"from {name} import {', '.join(imported)}")
    lines.append(f"del {source}, {path}")
    return Block("\n".join(lines), module.before)


def _adoption(plan: Plan, module: Module) -> list[str]:
    name = module.name
    lines = ["# The definitions are in use already, so they stay, and are sent under the module's name."]
    for cls, methods in plan.methods.values():
        path = class_qualname(cls)
        lines += [f"{path}.{method} = {name}.{path}.{method}" for method in methods]
    for function in plan.edits:
        path = plan.scene.expression_for(function)
        if path.partition(".")[0] in module.definitions:
            lines.append(f"{path}.__code__ = {name}.{path}.__code__")
    lines.append(" = ".join([*(f"{moved}.__module__" for moved in module.definitions), rewrite.quoted(name)]))
    return lines + [f"{name}.{moved} = {moved}" for moved in module.definitions]


class _Contents:
    """Gathers what a module needs, name by name."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._scene = plan, plan.scene
        self._edited = redefine.definitions(plan)
        self._taken: set[str] = set()
        self.imports: set[str] = set()
        self.blocks: dict[tuple[Order, str], Block] = {}
        self.definitions: list[str] = []
        self.values: list[str] = []
        self.imported: list[str] = []
        self.has_handle = False

    def take(self, name: str) -> None:
        scene = self._scene
        if name in self._taken:
            return
        self._taken.add(name)
        if name in self._plan.imports:
            self.imports.add(self._plan.imports[name])
        elif name in self._plan.accessors or (name in _ONLY_IN_IPYTHON and not bindings(scene.history, name)):
            raise NoFix(f"the code uses `{name}` or a magic, which would not work in a module")
        elif name in self._plan.functions and not scene.needs_a_module:
            raise NoFix("one repair needs a module and another needs the notebook, so no single cell does both")
        elif name not in scene.namespace or name.startswith("__") or self._is_ipythons_own(name):
            return
        elif statements := imports_of(scene, name):
            self.imports.update(statements.split("\n"))
            self.imported.append(name)
            value = scene.namespace[name]
            is_own = is_module(value) and is_user_module(module_name(value))
            if is_own and settings_of(scene, name):
                self._take_recipe(Recipe(scene, name, handles.MODULE))
        elif (binding := current_binding(scene.history, name)) and isinstance(binding.node, Named):
            self._take_definition(name, binding.statement.order, binding.node)
        else:
            self._take_value(name)

    def changed_global(self, more_code: list[str]) -> str | None:
        """A value of the module that its own functions assign or change."""
        changes = Changes(self._scene.history)
        code = [self.blocks[key].code for key in self.blocks if key[1] in self.definitions] + more_code
        mutable = [name for name in self.values if not is_immutable(self._scene.namespace[name])]
        source = Source("", "\n".join(code))
        for node in ast.walk(source.syntax.tree):
            if isinstance(node, ast.Global):
                return node.names[0]
            is_mutable = isinstance(node, ast.Name) and node.id in mutable
            if is_mutable and changes.changing_use(source, node, keeps_data):
                return ast.unparse(node)
        return None

    def _is_ipythons_own(self, name: str) -> bool:
        return name in self._scene.hidden_names and not bindings(self._scene.history, name)

    def _take_definition(self, name: str, order: Order, node: Named) -> None:
        source = self._scene.binding(name).statement.source
        block = (self._edited.get(name) or redefine.Definition(source, node)).block
        members = [part for part in node.body if isinstance(node, ast.ClassDef) and not isinstance(part, Named)]
        defaults = [part for inner in ast.walk(node) if isinstance(inner, ast.arguments) for part in inner.defaults]
        for part in (*node.decorator_list, *members, *defaults):
            require_repeatable(self._scene, part, name)
        self.blocks[order, name] = block
        self.definitions.append(name)
        for needed in free_names(block.code):
            self.take(needed)

    def _take_value(self, name: str) -> None:
        scene, value = self._scene, self._scene.namespace[name]
        binding = current_binding(scene.history, name)
        if binding and binding.node and is_literal_of(assigned_value(binding.statement.source, binding.node), value):
            node = binding.statement.node
            if isinstance(node, ast.Assign) and node.targets == [binding.node]:
                written = rewrite.statement(binding.statement.source, node)
                self.blocks[binding.statement.order, name] = Block(written, written)
                self.values.append(name)
                return
        if scene.may_show(value):
            self.blocks[_FIRST, name] = Block(f"{name} = {value!r}")
            self.values.append(name)
            return
        kind = handles.classify(scene, value, name) if handles.is_handle(value) else None
        recipe = Recipe(scene, name, kind)
        if kind is None:
            self.values.append(name)
        else:
            self.has_handle = True
            self._plan.effects.append(kind.effect.format(name))
            if database := handles.database_of(value):
                built = f"in_modules({name!r}, {rewrite.quoted(_unused_name(self._plan))})"
                self._plan.probes.append(handles.database_probe(database, name, built))
        self._take_recipe(recipe)

    def _take_recipe(self, recipe: Recipe) -> None:
        self.blocks.update({key: Block(code, code) for key, code in recipe.steps.items() if code not in self.imports})
        for needed in recipe.inputs:
            self.take(needed)


def _unused_name(plan: Plan) -> str:
    folder = os.getcwd()
    if not any(os.path.abspath(entry) == folder for entry in sys.path) or not os.access(folder, os.W_OK):
        raise NoFix("the definitions need a module, but the working directory is read-only or not on `sys.path`")
    stem = re.sub(r"[^a-z0-9]+", "_", plan.scene.subject.name.lower()).strip("_0123456789")[:30] or "notebook"
    for count in range(1, 1000):
        name = plan.name(f"{stem}_definitions" + f"_{count}" * (count > 1))
        if not (name in sys.modules or Path(f"{name}.py").exists() or importlib.util.find_spec(name)):
            return name
    raise NoFix("no free name was found for a module")


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
