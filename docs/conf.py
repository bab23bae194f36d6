import re

from pesmith import __version__

project, author, release = "pesmith", "The pesmith developers", __version__
copyright = author
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_click"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "literal"
html_theme, html_title = "furo", "pesmith"


def as_lists(app, what, name, obj, options, lines):
    """Our docstrings give each parameter as `name : meaning` on one line, which Napoleon would take for a type."""
    if rules := [at for at, line in enumerate(lines) if line.startswith("---")]:
        lines[rules[0] - 1 :] = [
            re.sub(r"^(\w[\w, ]*) : ", r"- **\1**: ", line.replace("    ", "  ", 1))
            for at, line in enumerate(lines)
            if at > rules[0]
        ]


def setup(app):
    app.connect("autodoc-process-docstring", as_lists)
