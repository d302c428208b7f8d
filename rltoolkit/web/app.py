"""The routes. A replay is named by its id in the index, so no address can name another file."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, abort, current_app, render_template, request, url_for
from werkzeug.exceptions import HTTPException

from rltoolkit.errors import FormatError
from rltoolkit.index import Index
from rltoolkit.index.index import current_id
from rltoolkit.viz.page import page as viewer_page
from rltoolkit.web import queries
from rltoolkit.web import ratings as rated

# Any other name that resolves here belongs to a site that is after the archive.
_OWN_HOSTS = ("localhost", "127.0.0.1", "::1")
_NO_SCRIPTS = "default-src 'none'; style-src 'self'; img-src data:; frame-src 'self'"

_NO_REPLAY = "The index has no replay with this id. Its file is gone, or it is in another index."
_MISSING = {
    **dict.fromkeys(["pages.replay", "pages.viewer"], "No such replay"),
    "pages.player": "No such player",
}

pages = Blueprint("pages", __name__)


def create_app(index: Index) -> Flask:
    app = Flask(__name__)
    app.config["INDEX"] = index
    app.register_blueprint(pages)
    return app


def _index() -> Index:
    return current_app.config["INDEX"]


def _page_number() -> int:
    return request.args.get("page", 1, type=int)


def _order(sorts: tuple[str, ...], default: str) -> tuple[str, bool]:
    """The column to sort by, and whether it rises."""
    sort = request.args.get("sort", "")
    return sort if sort in sorts else default, request.args.get("order") == "rising"


@pages.get("/")
def replays() -> str:
    search, game = request.args.get("q", ""), request.args.get("game", "")
    found = queries.replays(_index(), search, game, page=_page_number())
    return render_template("replays.html", found=found, games=queries.games(_index()))


@pages.get("/replays/<replay>")
def replay(replay: str) -> str:
    replay = current_id(_index(), replay) or replay
    found = queries.replay(_index(), replay) or abort(404, _NO_REPLAY)
    place = {name: request.args.get(name, type=int) for name in ("tick", "actor")}
    return render_template("replay.html", replay=found, **place)


@pages.get("/replays/<replay>/viewer")
def viewer(replay: str) -> str:
    """The viewer alone. It reads ``?tick=`` and ``?actor=`` itself."""
    try:
        episode = _index().load(replay)
    except KeyError:
        abort(404, _NO_REPLAY)
    except FormatError as error:
        abort(410, str(error))
    return viewer_page(episode, home=url_for("pages.replay", replay=replay))


@pages.get("/players")
def players() -> str:
    search, (sort, rising) = request.args.get("q", ""), _order(queries.SORTS, "minutes_played")
    found = queries.players(_index(), search, sort, rising, _page_number())
    return render_template("players.html", found=found, sort=sort, rising=rising)


@pages.get("/player")
def player() -> str:
    key = request.args.get("id", "")
    found = queries.player(_index(), key) or abort(404, "No such player has played in the index.")
    history = queries.replays(_index(), player=key, page=_page_number())
    rating = rated.of_player(_index(), found["game"], key)
    return render_template("player.html", player=found, found=history, rating=rating)


@pages.get("/ratings")
def ratings() -> str:
    if not (games := rated.by_game(_index())):
        return render_template("ratings.html", games=[])
    game = request.args.get("game", "")
    game = game if game in games else next(iter(games))
    sort, rising = _order(rated.SORTS, "rating")
    board = rated.board(
        _index(), games[game], request.args.get("q", ""), sort, rising, _page_number()
    )
    return render_template(
        "ratings.html", games=list(games), game=game, sort=sort, rising=rising, **board
    )


@pages.get("/problems")
def problems() -> str:
    return render_template("problems.html", found=queries.errors(_index(), _page_number()))


@pages.before_app_request
def _refuse_other_hosts() -> None:
    if urlsplit(f"//{request.host}").hostname not in _OWN_HOSTS:
        abort(403, "The replay browser answers only at localhost.")


@pages.after_app_request
def _forbid_scripts(response: Response) -> Response:
    # The viewer carries a policy of its own, which allows its one script.
    if request.endpoint != "pages.viewer" or response.status_code != 200:
        response.headers["Content-Security-Policy"] = _NO_SCRIPTS
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


@pages.app_errorhandler(HTTPException)
def _refusal(error: HTTPException) -> tuple[str, int]:
    title, text = error.name, error.description
    if error.code == 404:
        title = _MISSING.get(str(request.endpoint), "No such page")
        text = text if request.endpoint else "The replay browser has no page at this address."
    return render_template("notice.html", title=title, text=text), error.code or 500


@pages.errorhandler(FileNotFoundError)
def _no_index(_: FileNotFoundError) -> tuple[str, int]:
    status = 200 if request.endpoint == "pages.replays" else 404
    return render_template("no_index.html", path=_index().path), status


@pages.errorhandler(TimeoutError)
@pages.errorhandler(FormatError)
def _unusable_index(error: Exception) -> tuple[str, int]:
    return render_template("notice.html", title="The index cannot be read", text=str(error)), 503


@pages.app_template_global()
def address_with(**changes: Any) -> str:
    """This page's address with other arguments; None or "" removes one."""
    kept = {name: request.args.get(name) for name in ("id", "q", "game", "sort", "order")}
    arguments: dict[str, Any] = {name: value for name, value in (kept | changes).items() if value}
    return url_for(str(request.endpoint), **arguments)


@pages.app_template_filter()
def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


@pages.app_template_filter()
def figure(value: float | None, pattern: str = ",.0f") -> str:
    return "\N{EN DASH}" if value is None else format(value, pattern)
