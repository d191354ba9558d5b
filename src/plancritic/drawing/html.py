"""HTML pages that need no other file."""

import base64
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from plancritic.drawing.canvas import render


def fill_template(template: Path, fields: Mapping[str, Any], **filters: Callable[..., str]) -> bytes:
    """Every field is escaped. A template may include frame.html."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters.update(filters)
    return environment.get_template(template.name).render(fields).encode(errors="backslashreplace")


def inline_picture(figure: Figure, file_format: str = "png") -> str:
    return inline(render(figure, file_format), f"image/{file_format}")


def inline(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
