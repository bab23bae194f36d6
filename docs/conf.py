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


def as_written(app, what, name, obj, options, lines):
    """Docstrings are laid out for `help()`, with shapes and units in plain text. Show their lists as they stand."""
    for at, line in enumerate(lines):
        if line.startswith("---"):
            lines[at - 1 :] = [".. code-block:: text", "", *(f"    {line}" for line in lines[at - 1 :]), ""]
            return


def setup(app):
    app.connect("autodoc-process-docstring", as_written)
