"""Fills in the pages' templates, so that users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from nas1d.tui.common.text import printable


def render_page(kind: str, **content: object) -> str:
    """Return the page that the template of this name makes of `content`."""
    templates = Environment(
        loader=PackageLoader("nas1d.tui.html", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return templates.get_template(f"{kind}.html").render(content)
