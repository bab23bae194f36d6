"""The frame of every HTML report: one file, with no scripts, that fetches nothing.

A report is a template that extends `page.html`, and the values to fill it with. Values are always escaped.
"""

from typing import Any

import jinja2

from pesmith import __version__
from pesmith.files import PathLike, write_text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pesmith.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: PathLike, template: str, title: str, **values: Any) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(title=title, version=__version__, **values))
