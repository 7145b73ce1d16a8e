"""A connection string, in URI or keyword form, as libpq keywords.

No message here quotes the string: any part of it may be a piece of a password.
"""

import difflib
import re

from psycopg import OperationalError, pq

from toolcrib_worker.toolkits.sql._connecting import bad_url, split_credentials, tidy_url, unescape

_KEYWORDS = [option.keyword.decode() for option in pq.Conninfo.parse(b"")]
_SCHEME = re.compile(r"(?:jdbc:)?(?:postgres(?:ql)?|postgis|pgsql)(?:\+\w+)?://", re.IGNORECASE)
# What ORMs, other drivers and hosts put in a url, in lower case and without underscores.
_SYNONYMS = {
    **dict.fromkeys(["schema", "currentschema", "searchpath"], "schema"),
    **{keyword.replace("_", ""): keyword for keyword in _KEYWORDS},
    "timezone": "timezone",
    "ssl": "sslmode",
    "sslaccept": "sslmode",
    "username": "user",
}
_SSL_MODES = {
    **dict.fromkeys(["true", "1", "strict"], "verify-full"),
    **dict.fromkeys(["false", "0"], "disable"),
    **dict.fromkeys(["no-verify", "accept_invalid_certs"], "require"),
}
_FOR_OTHER_CLIENTS = {
    *("connectionlimit", "pooltimeout", "sockettimeout", "pgbouncer", "statementcachesize"),
    *("pool", "poolsize", "poolmaxconns", "poolminconns", "reconnect", "timeout", "encoding"),
    *("preparedstatements", "preparedstatementcachesize", "preparethreshold", "tcpkeepalive"),
    *("rewritebatchedinserts", "sslfactory", "stringtype", "logintimeout", "uselibpqcompat"),
    *("serverversion", "charset", "supa", "workaround", "connmaxage", "asyncfallback"),
}
_PARAMETER = "|".join("_?".join(name) for name in [*_SYNONYMS, *_FOR_OTHER_CLIENTS])
# A `?` starts the query only before a keyword; otherwise it may be part of a password.
_QUERY = re.compile(rf"\?(?=(?:\w+=[^&@]*&)*(?:{_PARAMETER})=)", re.IGNORECASE)
_UNKNOWN_KEYWORD = re.compile(r'invalid (connection option|URI query parameter):? "(\w+)"')
_FORMS = "Write postgresql://user:password@host:5432/database, or host=... user=... dbname=..."


def parse_url(url: str) -> dict[str, str]:
    url = tidy_url(url, _FORMS)
    credentials: dict[str, str] = {}
    if scheme := _SCHEME.match(url):
        credentials, rest = split_credentials(url[scheme.end() :], _QUERY)
        address, _, query = rest.partition("?")
        query, ours = _translate(query)
        url, credentials = f"postgresql://{address}?{query}", credentials | ours
    try:
        options = pq.Conninfo.parse(url.encode())
        keywords = {o.keyword.decode(): o.val.decode() for o in options if o.val is not None}
    except (OperationalError, UnicodeError) as error:
        raise bad_url(_explain(str(error))) from None
    return credentials | keywords


def _translate(query: str) -> tuple[str, dict[str, str]]:
    """A query in libpq's terms, and the `schema` and `timezone` that libpq has no keyword for."""
    kept, ours = list[str](), {}
    for pair in filter(None, query.split("&")):
        key, equals, value = pair.partition("=")
        folded = key.lower().replace("_", "")
        keyword = _SYNONYMS.get(folded, key)
        if keyword in ("schema", "timezone"):
            ours[keyword] = unescape(value)
        elif keyword == "sslmode":
            # The last one counts, and `ssl=true` says less than an sslmode beside it.
            mode = f"sslmode={_SSL_MODES.get(value.lower(), value)}"
            kept.insert(len(kept) if folded == "sslmode" else 0, mode)
        elif folded not in _FOR_OTHER_CLIENTS:
            kept.append(f"{keyword}{equals}{value}")
    return "&".join(kept), ours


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
