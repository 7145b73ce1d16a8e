"""Leaving a session that a pooler lent to us as we found it.

DISCARD ALL would also undo what the pooler or its other clients set up, such as the `search_path`
from PgBouncer's `connect_query`. So the session's state is noted first, and put back afterwards.
"""

import json
import re

from toolcrib_worker.toolkits.postgres._rows import Batch
from toolcrib_worker.toolkits.postgres._wire import Bound, Wire

_CUSTOM_SETTING = re.compile(r"\b[a-z_]\w{0,62}(?:\.[a-z_]\w{0,62})+", re.ASCII)
"""The server does not list these, so only those that a call names can be put back."""
_SETS = re.compile(r"\b(?:re)?set(?:_config)?\b")

_SET_IN_SESSION = b"""FROM pg_catalog.pg_settings WHERE source = 'session' AND name NOT IN
    ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')"""
_OBJECTS = {
    b"DEALLOCATE ALL": b"pg_catalog.pg_prepared_statements",
    b"CLOSE ALL": b"pg_catalog.pg_cursors WHERE is_holdable",
    b"UNLISTEN *": b"pg_catalog.pg_listening_channels()",
    b"DISCARD TEMP": b"pg_catalog.pg_depend WHERE refclassid = 'pg_namespace'::regclass"
    b" AND refobjid = pg_catalog.pg_my_temp_schema()",
    b"SELECT pg_catalog.pg_advisory_unlock_all()": b"pg_catalog.pg_locks"
    b" WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()",
}
"""The command that removes each kind, and where they are listed. If others have some, all stay."""
_STATE = b"""SELECT current_setting('session_authorization'), current_setting('role'),
    (SELECT coalesce(json_object_agg(name, setting), '{}') FROM (
        SELECT name, current_setting(name, true) AS setting FROM json_array_elements_text($1) name
        UNION ALL SELECT name, setting %b) AS settings),
    %b""" % (
    _SET_IN_SESSION,
    b", ".join(b"EXISTS (SELECT FROM %b)" % at for at in _OBJECTS.values()),
)


async def commands_to_restore(wire: Wire, text: str) -> tuple[bytes, ...]:
    """Note the session's state. `text` is the SQL and parameters that are about to run in it."""
    text = text.lower()
    custom = sorted(set(_CUSTOM_SETTING.findall(text))) if _SETS.search(text) else []
    await wire.start(Bound(_STATE, [json.dumps(custom).encode()]))
    user, role, settings, *in_use = (await Batch().read_all(wire)).texts()
    await wire.finish()
    found = b"%b::json" % _literal(settings)
    return (
        b"SELECT pg_catalog.set_config('session_authorization', %b, false)" % _literal(user),
        b"SET ROLE NONE",
        # A null value resets. A name that never was a setting is left so.
        b"SELECT pg_catalog.set_config(name, NULL, false) %b AND %b -> name IS NULL"
        % (_SET_IN_SESSION, found),
        b"SELECT pg_catalog.set_config(key, value, false) FROM pg_catalog.json_each_text(%b)"
        b" WHERE pg_catalog.current_setting(key, true) IS DISTINCT FROM value" % found,
        b"SELECT pg_catalog.set_config('role', %b, false)" % _literal(role),
        b"DISCARD SEQUENCES",
        *(remove for remove, used in zip(_OBJECTS, in_use, strict=True) if used == "f"),
    )


def _literal(text: str) -> bytes:
    """In a form that no setting can change the meaning of."""
    digits = text.encode().hex().encode()
    return b"pg_catalog.convert_from(pg_catalog.decode('%b', 'hex'), 'UTF8')" % digits
