"""Filling in a path, so that no value can lead to another operation's URL."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from urllib.parse import quote, unquote

from toolcrib_worker import ToolError

_VARIABLE = re.compile(r"\{([^{}/]+)\}")
_EXPRESS_VARIABLE = re.compile(r"(?<=/):(\w+)(?=/|$)")
_QUERY_EXPANSION = re.compile(r"\{[?&][^{}]*\}")
_LITERAL = "/%:@!$&'()*+,;=~"


def invalid(argument: str, cause: str) -> ToolError:
    return ToolError(f"Invalid arguments: {argument}: {cause}.", code="INVALID_ARGUMENTS")


class Route:
    """A key of `paths`. Some documents tell operations apart by a query or a fragment in it."""

    def __init__(
        self, method: str, path: str, declared: Collection[str] = (), more: str = ""
    ) -> None:
        """`declared` are its path parameters, which may be written `:name`. `more` is a query."""
        self.method = method
        path, _, query = _QUERY_EXPANSION.sub("", path.strip()).partition("#")[0].partition("?")
        path = _EXPRESS_VARIABLE.sub(lambda m: f"{{{m[1]}}}" if m[1] in declared else m[0], path)
        self.path = path if path.startswith("/") or not path else f"/{path}"
        self.query = [pair for pair in f"{more}&{query}".split("&") if pair]
        self.variables: list[str] = list(dict.fromkeys(_VARIABLE.findall(self.path)))
        self._steps = [_VARIABLE.split(step) for step in self.path.split("/")]
        """Each segment's literals, with the names of its variables between them."""

    def fill(self, values: Mapping[str, tuple[str, str]], routes: "Routes") -> str:
        """`values` has each variable's argument name and escaped text. Raises `ToolError`."""
        segments, rank = list[str](), list[int]()
        for step in self._steps:
            filled = "".join(
                values[piece][1] if at % 2 else quote(piece, safe=_LITERAL)
                for at, piece in enumerate(step)
            )
            for argument, value in (values[variable] for variable in step[1::2]):
                # A proxy may decode a slash before it resolves the dots.
                pieces = {piece.partition(";")[0] for piece in re.split(r"[/\\]", unquote(filled))}
                if "" in value.split("/") or not pieces.isdisjoint((".", "..")):
                    raise invalid(argument, 'a part of a path cannot be empty, "." or ".."')
            segments += filled.split("/")
            rank += [*[0] * filled.count("/"), _weight(step)]
        if values and (rival := routes.better_match(self.method, segments, rank)):
            arguments = ", ".join(argument for argument, _ in values.values())
            raise invalid(arguments, f"this leads to another operation, {self.method} {rival.path}")
        return "/".join(segments)

    @cached_property
    def rank(self) -> list[int]:
        """Of the routes that match a URL, servers take the one that is literal the earliest."""
        return list(map(_weight, self._steps))

    def matches(self, segments: list[str]) -> bool:
        for step, segment in zip(self._steps, segments, strict=True):
            literals = [re.sub(r"[*?\[]", r"[\g<0>]", _plain(piece)) for piece in step[::2]]
            if not fnmatch.fnmatchcase(segment, "?*".join(literals)):
                return False
        return True


class Routes:
    """All of a document's, also those that the settings leave out."""

    def __init__(self, routes: Iterable[Route]) -> None:
        self._alike: dict[tuple[str, int], list[Route]] = defaultdict(list)
        for route in routes:
            self._alike[route.method, len(route.rank)].append(route)

    def better_match(self, method: str, segments: list[str], rank: list[int]) -> Route | None:
        plain = list(map(_plain, segments))
        alike = self._alike.get((method, len(segments)), ())
        return next((route for route in alike if route.rank > rank and route.matches(plain)), None)


def _weight(step: list[str]) -> int:
    return sum(map(len, step[::2]))


def _plain(text: str) -> str:
    """Many servers ignore letter case."""
    return unquote(text).lower()
