"""All that public_api.txt lists is promised. After adding to the API, run this file to renew it."""

import enum
import importlib
import inspect
from pathlib import Path

import click

import tensorplug as tp
from tensorplug.cli import main
from tensorplug.lowering import Value
from tensorplug.plugins import hookspecs

PROMISED = Path(__file__).with_name("public_api.txt")
MODULES = ["", ".lowering", ".primitives", ".rewriting", ".conformance", ".tools"]
MADE_BY_THE_FRAMEWORK = (tp.Model, tp.Run, tp.Node, tp.Edge, tp.Constant, Value)
# Shared between the framework's own modules, and promised to no one.
INTERNAL = {
    Value: {"folded", "load", "on_device", "on_host", "source"},
    tp.Constant: {"cost"},
    tp.Graph: {"touch"},
}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    shown = []
    for p in found:
        is_plain = isinstance(p.default, str | int | float | tuple | enum.Enum | None)
        default = p.default if is_plain or p.default is p.empty else ...
        shown.append(p.replace(annotation=p.empty, default=default))
    return str(inspect.Signature(shown))


def describe(name, thing):
    if not inspect.isclass(thing):
        yield name + (parameters(thing) if inspect.isfunction(thing) else "")
        return
    has_own_init = inspect.isfunction(thing.__init__) and not issubclass(thing, enum.Enum)
    shows_init = has_own_init and thing not in MADE_BY_THE_FRAMEWORK
    yield name + (parameters(thing.__init__) if shows_init else "")
    for member in sorted(vars(thing)):
        is_private = member.startswith("_") or member in INTERNAL.get(thing, ())
        if not is_private or member == "__call__":
            value = getattr(thing, member)
            yield f"{name}.{member}" + (parameters(value) if inspect.isfunction(value) else "")


def public_api():
    for suffix in MODULES:
        module = importlib.import_module(f"tensorplug{suffix}")
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for name in sorted(vars(hookspecs)):
        if name.startswith("tensorplug_"):
            yield f"hook {name}{parameters(getattr(hookspecs, name))}"
    for name, primitive in sorted(tp.primitives.PRIMITIVES.items()):
        yield f"primitive {name}{parameters(primitive.infer)}"
    context = click.Context(main)
    for name in main.list_commands(context):
        for parameter in main.get_command(context, name).params:
            yield f"command {name} {' '.join(parameter.opts + parameter.secondary_opts)}"


def test_the_public_api_is_the_one_that_was_promised():
    promised, present = set(PROMISED.read_text().splitlines()), set(public_api())
    assert sorted(promised - present) == [], "these were promised, and have changed or gone"
    assert sorted(present - promised) == [], "these are new: keep them private, or promise them"


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in public_api()))
