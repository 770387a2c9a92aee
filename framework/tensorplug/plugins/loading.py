"""Importing one plugin and checking its hooks. Whatever goes wrong stays with that plugin."""

from __future__ import annotations

import importlib
import inspect
import os
from functools import reduce
from typing import Any

import pluggy

from ..errors import Error, suggest
from . import hookspecs

HOOKS = tuple(name for name in vars(hookspecs) if name.startswith("tensorplug_"))


class StillImporting(Exception):
    """The plugin's own import asked for the plugins, so its hooks may not exist yet."""


def import_plugin(target: str) -> Any:
    module_name, _, attribute = target.partition(":")
    try:
        module = importlib.import_module(module_name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit() too
        problem = f"cannot be imported: {describe(error)}"
        if isinstance(error, ModuleNotFoundError) and error.name == module_name:
            problem += " Its files are missing: install it again with pip's --force-reinstall."
        raise Error(problem) from error
    if getattr(module.__spec__, "_initializing", False):
        raise StillImporting
    return reduce(getattr, attribute.split("."), module) if attribute else module


def hooks_of(plugin: Any) -> pluggy.HookRelay:
    """Return the plugin's hooks, or raise an `Error` that says what is wrong with them."""
    needs = getattr(plugin, "TENSORPLUG_API", hookspecs.PLUGIN_API)
    if not isinstance(needs, int):
        raise Error(f"sets TENSORPLUG_API to {needs!r}, which is not an integer.")
    if needs > hookspecs.PLUGIN_API:
        raise Error(
            f"needs plugin API {needs}, and this tensorplug has {hookspecs.PLUGIN_API}. "
            "Upgrade tensorplug."
        )
    manager = pluggy.PluginManager("tensorplug")
    manager.add_hookspecs(hookspecs)
    try:
        manager.register(plugin)
    except pluggy.PluginValidationError as error:
        raise Error(f"has a hook with the wrong signature. {_signature_advice(error)}") from None
    callers = manager.get_hookcallers(plugin) or []
    implementations = [(c, found) for c in callers for found in c.get_hookimpls()]
    for caller, found in implementations:
        _check_hook(caller, found)
    marked = [found.function for _, found in implementations]
    for name in dir(plugin):
        function = getattr(plugin, name) if name.startswith("tensorplug_") else None
        if inspect.isroutine(function) and function not in marked:
            raise Error(f"defines {name} without @tensorplug.hookimpl.{_nearest(name)}")
    if not implementations:
        raise Error("has no hooks. Mark each with @tensorplug.hookimpl.")
    return manager.hook


def _check_hook(caller: pluggy.HookCaller, found: pluggy.HookImpl) -> None:
    name = caller.name
    if caller.spec is None:
        if not found.optionalhook:
            raise Error(f"has a hook {name}, which does not exist.{_nearest(name)}")
    elif found.argnames != caller.spec.argnames:
        raise Error(f"has a hook with the wrong signature. Write {_spelled(name)}.")
    elif found.wrapper or found.hookwrapper or inspect.iscoroutinefunction(found.function):
        raise Error(f"must make {name} a plain function: hooks only register.")
    elif found.argnames and inspect.isgeneratorfunction(found.function):
        raise Error(f"must call register() in {name}, not yield.")


def _nearest(name: str) -> str:
    return "" if name in HOOKS else suggest(name, HOOKS) or f" The hooks: {', '.join(HOOKS)}."


def _spelled(hook: str) -> str:
    return f"{hook}({', '.join(inspect.signature(getattr(hookspecs, hook)).parameters)})"


def _signature_advice(error: Exception) -> str:
    named = [hook for hook in HOOKS if hook in str(error)]
    return f"Write {_spelled(named[0])}." if named else " ".join(str(error).split())


def describe(error: BaseException) -> str:
    """Say in one sentence what was raised and, unless it was deliberate, where."""
    if isinstance(error, Error):
        return str(error)
    place, frame = "", error.__traceback__
    while frame is not None:
        file = frame.tb_frame.f_code.co_filename
        module = frame.tb_frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in ("importlib", "pluggy", "tensorplug"):
            place = f" ({os.path.basename(file)}, line {frame.tb_lineno})"
        frame = frame.tb_next
    return f"{type(error).__name__}: {str(error).rstrip('.')}{place}."
