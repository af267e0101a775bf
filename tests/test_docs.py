"""The manual's code runs, its links lead somewhere, and every public name has a complete docstring."""

import dataclasses
import doctest
import functools
import importlib
import inspect
import pkgutil
import re
import types
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpydoc.docscrape import NumpyDocString

import fastbag
import fastbag.dask
from fastbag.sampling.schemes import Scheme

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    if "_build" not in page.relative_to(ROOT).parts
}
TOP_LEVEL = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fastbag, fastbag.jit, fastbag.plot, fastbag.dask)
    for name in module.__all__
    if callable(getattr(module, name))
}
CLASSES = {name: thing for name, thing in TOP_LEVEL.items() if inspect.isclass(thing)}
MODELS = {name: cls for name, cls in CLASSES.items() if hasattr(cls, "fit")}
RESULTS = {
    name: cls
    for name, cls in CLASSES.items()
    if name not in MODELS and not issubclass(cls, Scheme | Exception)
}


def list_members(kinds):
    """The public members of the public classes. An inherited one is listed under the first class to have it."""
    names = {}
    for class_name, cls in CLASSES.items():
        for name, member in inspect.getmembers_static(cls):
            if name[0] != "_" and isinstance(member, kinds):
                names.setdefault(member, f"{class_name}.{name}")
    return {name: getattr(member, "__func__", member) for member, name in names.items()}


METHODS = list_members((types.FunctionType, classmethod, staticmethod))
PROPERTIES = list_members((property, functools.cached_property))
PUBLIC = TOP_LEVEL | METHODS | PROPERTIES
FUNCTIONS = {
    name: getattr(f, "py_func", f) for name, f in (TOP_LEVEL | METHODS).items() if name not in CLASSES
}
CALLED = FUNCTIONS | {name: cls for name, cls in CLASSES.items() if name in MODELS or issubclass(cls, Scheme)}


def find_doctests():
    finder = doctest.DocTestFinder()
    names = [module.name for module in pkgutil.walk_packages(fastbag.__path__, "fastbag.")]
    found = [test for name in ["fastbag", *names] for test in finder.find(importlib.import_module(name))]
    for name, function in FUNCTIONS.items():
        if function.__module__.startswith("fastbag_kernels"):
            found += finder.find(function, name)
    return {test.name: test for test in found if test.examples}


DOCTESTS = find_doctests()


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def outputs_of(page):
    """A block of text right after a block of code shows what that prints, up to a last line of dots."""
    return re.findall(r"^```\n\n```text\n(.*?)^(?:\.\.\.\n)?```", page.read_text(), re.M | re.S)


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links_of(page):
    return re.findall(r"\]\((?!http)([^)]+)\)", prose_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def parse(name):
    return NumpyDocString(inspect.cleandoc(PUBLIC[name].__doc__ or ""))


def described_in(name, *sections):
    """The names that have an entry in those sections of a docstring."""
    entries = [entry for section in sections for entry in parse(name)[section]]
    bare = [entry.name or entry.type for entry in entries if not entry.desc]
    assert not bare, f"{name} lists {bare} without an indented description"
    return [each.strip(" *\\") for entry in entries for each in entry.name.split(",")]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Examples may write files and draw figures."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if code_of(page)])
def test_the_examples_of_a_page_run_and_print_what_it_shows(name, capsys):
    exec(code_of(PAGES[name]), {"__name__": "__main__"})
    printed = re.sub(r" +$", "", capsys.readouterr().out, flags=re.M)
    for output in outputs_of(PAGES[name]):
        assert output in printed, f"{name} shows\n{output}\nbut prints\n{printed}"


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if links_of(page)])
def test_links_lead_somewhere(name):
    for link in links_of(PAGES[name]):
        path, _, anchor = link.partition("#")
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), f"{name} links to {link}, but there is no such file"
        assert not anchor or anchor in anchors_of(target), (
            f"{name} links to {link}, but it has no such heading"
        )


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^   ([\w.]+)$", PAGES["docs/reference/index.md"].read_text(), re.M)
    assert sorted(f"fastbag.{name}" for name in listed) == sorted(TOP_LEVEL)


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("name", DOCTESTS)
def test_doctest(name):
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(DOCTESTS[name], out=report.append).failed, "".join(report)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_parses(name):
    text = PUBLIC[name].__doc__
    # A dataclass or a NamedTuple with no docstring is given its signature as one.
    assert text, f"{name} has no docstring"
    assert not text.startswith(name.rpartition(".")[2] + "("), f"{name} has only its signature as a docstring"
    unexpanded = re.findall(r"^ *(\{[\w, ]+\})$", text, re.M)
    assert not unexpanded, f"{name} has {unexpanded} in its docstring: decorate it with @documented"
    assert parse(name)["Summary"], f"{name} has no summary line"


@pytest.mark.parametrize("name", TOP_LEVEL)
def test_docstring_has_an_example(name):
    examples = doctest.DocTestParser().get_examples("\n".join(parse(name)["Examples"]))
    assert any(not example.options.get(doctest.SKIP) for example in examples), (
        f"{name} has no example that runs"
    )


@pytest.mark.parametrize("name", CALLED)
def test_docstring_has_exactly_the_parameters(name):
    actual = [each for each in inspect.signature(CALLED[name]).parameters if each not in ("self", "cls")]
    described = described_in(name, "Parameters", "Other Parameters")
    missing, extra = sorted({*actual} - {*described}), sorted({*described} - {*actual})
    assert not missing, f"{name} does not document its parameters {missing}"
    assert not extra, f"{name} documents {extra}, which it does not take"
    assert len(described) == len(actual), f"{name} documents a parameter twice"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_has_the_return_value(name):
    is_described = bool(described_in(name, "Returns", "Yields"))
    if inspect.signature(FUNCTIONS[name]).return_annotation in (None, "None"):
        assert not is_described, f"{name} documents a return value, but returns nothing"
    else:
        assert is_described, f"{name} does not document what it returns"


@pytest.mark.parametrize("name", RESULTS)
def test_docstring_has_the_fields_of_a_result(name):
    cls, described = RESULTS[name], set(described_in(name, "Attributes"))
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else cls._fields
    )
    missing = [field for field in fields if field[0] != "_" and field not in described]
    extra = sorted(described - {*fields, *dir(cls)})
    assert not missing, f"{name} does not list {missing} under Attributes"
    assert not extra, f"{name} lists {extra} under Attributes, but has none such"


@pytest.mark.parametrize("name", MODELS)
def test_docstring_has_the_fitted_attributes_of_a_model(name):
    model, described = MODELS[name](random_state=0), set(described_in(name, "Attributes"))
    if "n_estimators" in model.get_params():
        model.set_params(n_estimators=30, oob_score=True, bootstrap=True)
    X = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
    y = np.arange(40) % 2
    model.fit(X, np.c_[y, np.arange(40)] if "Survival" in name else y)
    fitted = [each for each in dir(model) if re.fullmatch(r"[a-z]\w*_", each) and hasattr(model, each)]
    assert "n_features_in_" in fitted
    missing = [each for each in fitted if each not in described]
    extra = sorted(each for each in described - {*dir(model)} if not hasattr(model, each))
    assert not missing, f"{name} does not list {missing} under Attributes"
    assert not extra, f"{name} lists {extra} under Attributes, but a fitted one has none such"
