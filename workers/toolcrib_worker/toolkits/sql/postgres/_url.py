"""A connection string, in URI or keyword form, as libpq keywords.

No message here quotes the string: any part of it may be a piece of a password.
"""

import difflib
import re
from urllib.parse import unquote

from psycopg import OperationalError, pq

from toolcrib_worker import ConfigError

_MAX_CHARS = 8192
_KEYWORDS = [option.keyword.decode() for option in pq.Conninfo.parse(b"")]
_SCHEME = re.compile(r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
# A `?` starts the query only before a keyword; otherwise it may be part of a password.
_QUERY = re.compile(rf"\?(?=(?:\w+=[^&@]*&)*(?:{'|'.join(_KEYWORDS)})=)")
_UNKNOWN_KEYWORD = re.compile(r'invalid (connection option|URI query parameter):? "(\w+)"')
_FORMS = "Write postgresql://user:password@host:5432/database, or host=... user=... dbname=..."


def parse_url(url: str) -> dict[str, str]:
    url = url.strip()
    if len(url) > _MAX_CHARS:
        raise _refuse(f"The url is longer than {_MAX_CHARS} characters. {_FORMS}")
    if len(url) > 1 and url[0] == url[-1] and url[0] in "'\"":
        url = url[1:-1]
    if "\0" in url:
        raise _refuse("The url holds a NUL character. Remove it.")
    credentials: dict[str, str] = {}
    if scheme := _SCHEME.match(url):
        credentials, rest = _split_credentials(url[scheme.end() :])
        url = f"postgresql://{rest}"
    try:
        options = pq.Conninfo.parse(url.encode())
        keywords = {o.keyword.decode(): o.val.decode() for o in options if o.val is not None}
    except (OperationalError, UnicodeError) as error:
        raise _refuse(_explain(str(error))) from None
    return credentials | keywords


def _split_credentials(text: str) -> tuple[dict[str, str], str]:
    """Take `user:password@` off. libpq stops at the first `@` or `/`, which passwords hold."""
    query = _QUERY.search(text)
    at = text.rfind("@", 0, query.start() if query else len(text))
    user, _, password = text[: max(at, 0)].partition(":")
    given = {"user": user, "password": password}
    return {key: _unescape(value) for key, value in given.items() if value}, text[at + 1 :]


def _unescape(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text  # `100%ab` was not escaped at all.


def _explain(complaint: str) -> str:
    unknown = _UNKNOWN_KEYWORD.search(complaint)
    if unknown is None:
        return f"The url cannot be read. {_FORMS}"
    kind, word = unknown.groups()
    # In keyword form, the word may be the tail of a password that holds a space.
    which = f'the unknown parameter "{word}"' if "URI" in kind else "an unknown keyword"
    if nearest := difflib.get_close_matches(word, _KEYWORDS, n=1, cutoff=0.75):
        return f'The url has {which}. Did you mean "{nearest[0]}"?'
    return f"The url has {which}. Remove it, or put single quotes around a value with spaces."


def _refuse(message: str) -> ConfigError:
    return ConfigError(message, field="url")
