"""The viewer as one script, and as one web page that needs no network and no server."""

from __future__ import annotations

import base64
import functools
import hashlib
import html
import re
from importlib import resources
from typing import Any

from rltoolkit.episode import Episode
from rltoolkit.viz.manifest import manifest_of
from rltoolkit.viz.packing import pack

THEMES = ("auto", "light", "dark")

_NOTHING_FROM_OUTSIDE = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)


def static_text(name: str) -> str:
    return (resources.files("rltoolkit.viz") / "static" / name).read_text(encoding="utf-8")


@functools.cache
def script(entry: str) -> str:
    """A module of ``static/`` after all that it imports, since a widget or a page takes just one.

    The modules' top-level names must therefore differ.
    """
    sources: dict[str, str] = {}

    def visit(name: str) -> None:
        if name not in sources:
            source = static_text(name)
            for imported in _IMPORT.findall(source):
                visit(imported)
            sources[name] = _IMPORT.sub("", source)

    visit(entry)
    return "\n".join(sources.values())


def check_theme(theme: str) -> str:
    if theme not in THEMES:
        raise ValueError(f"Unknown theme {theme!r}. Use {', '.join(THEMES)}.")
    return theme


def page(
    episode: Episode,
    *,
    frame: int | None = None,
    actor: Any = None,
    policy: Any = None,
    theme: str = "auto",
    home: str = "",
) -> str:
    """The whole HTML of a page that plays ``episode``, opening at ``frame``.

    ``?tick=N`` in its address wins over ``frame``, and its link button gives such an address. The
    page makes no requests, fills its window or iframe, and carries its own content security policy.
    ``home`` is the address of a page that embeds it, to which it then links from the full window.
    """
    manifest = manifest_of(episode, policy)
    position = manifest.position_of(actor)
    packed = pack(manifest.contents)
    return page_of(episode.name, packed, manifest.clamp(frame), position, theme, home)


def page_of(title: str, packed: bytes, frame: int, actor: int, theme: str, home: str = "") -> str:
    code = script("page.js")
    digest = base64.b64encode(hashlib.sha256(code.encode("utf-8")).digest()).decode()
    policy = f"{_NOTHING_FROM_OUTSIDE}; script-src 'sha256-{digest}'"
    # A file's name can hold bytes that are not text, which could not be written as UTF-8.
    title = html.escape(str(title).encode("utf-8", "replace").decode("utf-8"))
    # Nicks and chat are inside the base64, where they cannot be mistaken for markup.
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>html, body, main {{ height: 100%; margin: 0; }}
{static_text("viewer.css")}</style>
</head>
<body>
<main data-frame="{frame:d}" data-actor="{actor:d}" data-theme="{check_theme(theme)}"
  data-home="{html.escape(home)}"></main>
<noscript>This replay needs JavaScript.</noscript>
<script type="application/octet-stream" id="packed">{base64.b64encode(packed).decode()}</script>
<script type="module">{code}</script>
</body>
</html>
"""
