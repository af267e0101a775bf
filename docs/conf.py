"""Sphinx's settings. Nothing here reaches the network."""

from functools import cached_property
from types import FunctionType, MethodType

import fastbag

project = "fastbag"
release = fastbag.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"
smartquotes = False  # A name in quotes, such as "mean", is there to be copied.

html_theme = "furo"
html_title = f"fastbag {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False

myst_heading_anchors = 4  # The pages link to headings as plain Markdown does.
autodoc_typehints = "none"  # The docstrings give the types, in words.
numpydoc_class_members_toctree = False  # A class's methods are on its own page.
numpydoc_show_class_members = False


def skip_attributes(app, what, name, member, skip, options):
    """Attributes are described in their class's docstring, so only methods and properties get entries."""
    has_entry = isinstance(member, FunctionType | MethodType | property | cached_property)
    return True if what == "class" and not has_entry else None


def setup(app):
    app.connect("autodoc-skip-member", skip_attributes)
