"""Write api.md from the docstrings: `python docs/build_api.py`."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = "fastbag", "fastbag.jit", "fastbag.plot", "fastbag.dask"


def signature(function):
    """Without the types, which the source has."""
    plain = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in plain.parameters.values() if p.name != "self"]
    return str(plain.replace(parameters=parameters, return_annotation=plain.empty))


def markdown(docstring):
    """NumPy's sections become lists, and examples become code."""
    text = re.sub(r"^(\w[\w ]*)\n-{3,}\n", r"**\1**\n\n", inspect.cleandoc(docstring), flags=re.M)
    text = re.sub(
        r"^(\w[\w, ]*?)(?: : (.*))?\n    (?=\S)",
        lambda m: f"- `{m[1]}`" + (f" ({m[2]})" if m[2] else "") + ": ",
        text,
        flags=re.M,
    )
    return re.sub(r"(^>>> .*(?:\n.+)*)", r"```pycon\n\1\n```", text, flags=re.M)


def members(cls):
    """Public methods and properties, each with the name of the class that defines it."""
    for name, member in inspect.getmembers(cls, lambda m: inspect.isfunction(m) or isinstance(m, property)):
        function = getattr(member, "fget", member)
        if name[0] != "_" and function.__module__.startswith("fastbag") and function.__doc__:
            yield name + (signature(function) if function is member else ""), function


def page():
    parts, described = ["# API reference", "Written from the docstrings by `docs/build_api.py`."], {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            if not callable(thing):
                continue
            is_class = inspect.isclass(thing)
            is_constructed = not is_class or (
                dataclasses.is_dataclass(thing) and not issubclass(thing, Exception)
            )
            call = signature(getattr(thing, "py_func", thing)) if is_constructed else ""
            parts += [f"## {module.__name__}.{name}", f"`{name}{call}`", markdown(thing.__doc__)]
            shared = {}
            for head, function in members(thing) if is_class else ():
                if function in described:
                    shared.setdefault(described[function], []).append(f"`{head.partition('(')[0]}`")
                else:
                    described[function] = name
                    parts += [f"### {name}.{head.partition('(')[0]}", f"`{head}`", markdown(function.__doc__)]
            parts += [f"As in `{owner}`: {', '.join(names)}." for owner, names in shared.items()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
