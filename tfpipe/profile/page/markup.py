"""Builds HTML and SVG. Any string that was not built here is escaped."""

from html import escape

from tfpipe.profile.wording import plain


class Markup(str):
    """Safe to put in the page as it is."""


def tag(name: str, *children: str | None, **attributes: str | float | None) -> Markup:
    """None is left out. `class_` is written class, and `aria_label` aria-label."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(plain(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inside = "".join(c if isinstance(c, Markup) else escape(plain(c)) for c in children if c)
    return Markup(f"<{name}{written}>{inside}</{name}>")
