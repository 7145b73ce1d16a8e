"""Refusing a read that could have effects which a read-only transaction does not stop.

Such a transaction still calls any function that the role may call, and a rollback does not undo
what one did to files, replication slots, other sessions or other servers. Changing role is no
help, since the statement can change it back. So before a read runs, each name in it is looked up in
the catalog, and so is each name in the definitions that those lead to. Names are matched without
regard to argument types, so that a mistake is always a refusal.

The same search tells whether a rollback would undo a write, which must hold before it is previewed.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.postgres._catalog_sql import qualified
from toolcrib_worker.toolkits.postgres._connection import Connection
from toolcrib_worker.toolkits.postgres._rows import Batch
from toolcrib_worker.toolkits.postgres._sql import Token, tokens
from toolcrib_worker.toolkits.postgres._wire import Bound
from toolcrib_worker.toolkits.sql._errors import UncheckedError, not_a_read

_SNAPSHOT = Bound(b"SELECT pg_catalog.pg_current_snapshot()")
_MAX_PASSED = 256
_MAX_PASSED_BYTES = 16 * 1024

_READS = {"select", "with", "values", "table", "show", "explain", "("}
_LEFT_TO_THE_SERVER = {"insert", "update", "delete", "merge", "truncate", "create", "alter", "drop"}
"""A read-only transaction refuses these itself."""

# The commands that a function may run in a read-only transaction, and the words before a command.
_COMMANDS = {
    *("analyse", "analyze", "checkpoint", "cluster", "copy", "deallocate", "discard", "do"),
    *("load", "prepare", "reindex", "repack", "reset", "set", "vacuum"),
}
_BEFORE_COMMAND = {";", "begin", "then", "else", "loop", "in", "for", "is", "query"}

_IMPLIED_OPERATORS = "= <> < <= > >= + - ~ !~ ~~ !~~ ~~* !~~*"
"""Keywords such as IN, BETWEEN and LIKE stand for these."""

# Compiled functions declare that they have no effects by being STABLE or IMMUTABLE. These are so
# declared, but run SQL that they are handed, or a relation or a domain that a value names.
_RUNS_SQL = re.compile(
    r"\w+_to_xml\w*|crosstab\w*|connectby\w*|xpath_table|dblink\w*|pg_input_\w+"
    r"|(domain|array|record|range|multirange)_(in|recv)"
)
# These are VOLATILE, but only report, wait, or do what ends with the transaction. The server
# itself refuses nextval and setval.
_HARMLESS = re.compile(
    r"""
    random(_normal)? | array_(sample|shuffle) | gen_random_(uuid|bytes) | uuidv[47]
    | uuid_generate_v(1|1mc|4) | gen_salt | pgp_(sym|pub)_encrypt(_bytea)? | normal_rand
    | clock_timestamp | timeofday | pg_sleep(_for|_until)? | current_query
    | (curr|last|next|set)val | pg_sequence_last_value | pg_get_sequence_data | lo_get
    | pg_(try_)?advisory_xact_lock(_shared)? | pg_lock_status | pg_(safe_snapshot_)?blocking_pids
    | pg_(database|tablespace|table|indexes|relation|total_relation)_size
    | pg_partition_(tree|ancestors) | pg_(database_)?collation_actual_version
    | pg_stat_get_\w+ | pg_stat_statements(_info)? | pg_buffercache_(pages|summary|usage_counts)
    | pgstat(tuple|tuple_approx|index|ginindex|hashindex) | pg_relpages
    | pg_is_in_recovery | pg_is_wal_replay_paused | pg_current_wal_(insert_|flush_)?lsn
    | pg_last_wal_(receive|replay)_lsn | pg_last_xact_replay_timestamp | pg_last_committed_xact
    | pg_get_(wal_replay_pause_state|wal_resource_managers|wait_events|multixact_members|aios)
    | pg_get_(backend_memory_contexts|shmem_allocations) | pg_show_replication_origin_status
    | pg_control_(checkpoint|init|recovery|system) | pg_prepared_xact | pg_jit_available
    | pg_xact_(status|commit_timestamp(_origin)?) | txid_status | pg_notification_queue_usage
    """,
    re.VERBOSE,
)
# In a write, a rollback also undoes these, and does not undo the two that move a sequence.
_TRANSACTIONAL = re.compile(
    r"pg_notify|tsvector_update_trigger\w*|suppress_redundant_updates_trigger|moddatetime"
)
_MOVES_SEQUENCE = ("nextval", "setval")
_READABLE = ("sql", "plpgsql")
_CUSTOM_SETTING = re.compile(r"'\w+\.[\w.]+'")

_TYPES = (1003, 1003, 1003, 1003, 16, 16)
"""Four of name[], which cuts a long name as the parser does, and two booleans."""
_FIRST_USER_OID = 16384
_IN_SCOPE = "= ANY (SELECT oid FROM pg_catalog.pg_namespace WHERE $5 OR nspname = ANY ($1) \
OR nspname = ANY (current_schemas(true)))"


def _call_of(function: str) -> str:
    return f"(SELECT format('%I() ', proname) FROM pg_catalog.pg_proc WHERE oid = {function})"


# Each row is an object that a name may mean.
# $1: names. $2: those before a parenthesis. $3: those after a dot, since x.f can mean f(x).
# $4: operators. $5: whether to look beyond the search path and the schemas in $1.
# $6: whether the statement writes, and so also sets off triggers, rules, defaults and cascades.
_DEFINITIONS = qualified(f"""
SELECT 'function', p.proname,
  CASE WHEN p.oid < {_FIRST_USER_OID} THEN 'c'
       WHEN strpos(p.proconfig::text, 'standard_conforming_strings') > 0
       THEN 'SQL with its own rules for strings' ELSE l.lanname END,
  p.provolatile = 'v' AND p.prokind <> 'a',
  p.prosecdef OR p.proconfig IS NOT NULL,
  CASE WHEN p.oid < {_FIRST_USER_OID} THEN '' WHEN p.prosrc = '' THEN pg_get_functiondef(p.oid)
       ELSE p.prosrc END,
  CASE WHEN p.oid >= {_FIRST_USER_OID} THEN concat_ws(' ',
    pg_get_function_arguments(p.oid), pg_get_function_result(p.oid),
    CASE WHEN p.prokind = 'a' THEN
      (SELECT string_agg({_call_of("f")}, '') FROM pg_catalog.pg_aggregate a,
         unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn,
                      aggmfinalfn]) f WHERE a.aggfnoid = p.oid)
    WHEN l.lanname = 'internal' THEN
      (SELECT string_agg(format('%I()', b.proname), ' ') FROM pg_catalog.pg_proc b
       WHERE b.prosrc = p.prosrc AND b.oid < {_FIRST_USER_OID}) END) END
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.proname = ANY ($2 || $3)
  AND (p.proname = ANY ($2) OR p.pronargs > 0 AND p.pronargs - p.pronargdefaults < 2)
  AND 'pg_catalog.internal'::pg_catalog.regtype <> ALL (p.proargtypes)
  AND ($6 OR p.prorettype <> 'pg_catalog.trigger'::pg_catalog.regtype)
  AND p.pronamespace {_IN_SCOPE}
UNION ALL
SELECT CASE c.relkind WHEN 'v' THEN 'view' ELSE 'table' END, c.relname, '', false, false, '',
  concat_ws(' ', CASE c.relkind WHEN 'v' THEN pg_get_viewdef(c.oid) END,
    (SELECT string_agg(pg_get_expr(polqual, polrelid), ' ') FROM pg_catalog.pg_policy
     WHERE c.relrowsecurity AND polrelid = c.oid AND polcmd IN ('r', '*')),
    (SELECT string_agg(format_type(atttypid, NULL), ' ') FROM pg_catalog.pg_attribute
     WHERE attrelid = c.oid AND atttypid >= {_FIRST_USER_OID}))
FROM pg_catalog.pg_class c
WHERE c.relname = ANY ($1) AND c.relnamespace {_IN_SCOPE}
UNION ALL
SELECT CASE c.relkind WHEN 'f' THEN 'foreign table' ELSE 'table' END, c.relname, '', false, true,
  '', concat_ws(' ',
    (SELECT string_agg(pg_get_triggerdef(oid), ' ') FROM pg_catalog.pg_trigger
     WHERE tgrelid = c.oid AND NOT tgisinternal),
    (SELECT string_agg(pg_get_ruledef(oid), ' ') FROM pg_catalog.pg_rewrite WHERE ev_class = c.oid),
    -- A gap in a column's own numbering is no change to data.
    (SELECT string_agg(replace(pg_get_expr(adbin, adrelid), 'nextval', ''), ' ')
     FROM pg_catalog.pg_attrdef WHERE adrelid = c.oid),
    (SELECT string_agg(pg_get_constraintdef(oid), ' ') FROM pg_catalog.pg_constraint
     WHERE conrelid = c.oid AND contype = 'c'),
    (SELECT string_agg(concat_ws(' ', pg_get_expr(polqual, polrelid),
                                 pg_get_expr(polwithcheck, polrelid)), ' ')
     FROM pg_catalog.pg_policy WHERE polrelid = c.oid),
    (SELECT string_agg(conrelid::pg_catalog.regclass::text, ' ') FROM pg_catalog.pg_constraint
     WHERE confrelid = c.oid
       AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))),
    (SELECT string_agg(inhrelid::pg_catalog.regclass::text, ' ') FROM pg_catalog.pg_inherits
     WHERE inhparent = c.oid))
FROM pg_catalog.pg_class c
WHERE $6 AND c.relname = ANY ($1) AND c.relnamespace {_IN_SCOPE}
UNION ALL
SELECT 'type', t.typname, '', false, false, '', concat_ws(' ',
    (SELECT string_agg(pg_get_constraintdef(oid), ' ') FROM pg_catalog.pg_constraint
     WHERE contypid = t.oid),
    (SELECT string_agg(format_type(refobjid, NULL), ' ') FROM pg_catalog.pg_depend
     WHERE classid = t.tableoid AND objid = t.oid AND refclassid = t.tableoid),
    (SELECT string_agg({_call_of("castfunc")}, '') FROM pg_catalog.pg_cast
     WHERE oid >= {_FIRST_USER_OID}
       AND ARRAY[castsource, casttarget] && ARRAY[t.oid, t.typarray]))
FROM pg_catalog.pg_type t
WHERE t.typname = ANY ($1) AND t.oid >= {_FIRST_USER_OID} AND t.typnamespace {_IN_SCOPE}
UNION ALL
SELECT 'operator', o.oprname, '', false, false, '', format('%I()', p.proname)
FROM pg_catalog.pg_operator o JOIN pg_catalog.pg_proc p ON p.oid = o.oprcode
WHERE o.oid >= {_FIRST_USER_OID} AND NOT (p.provolatile = 'i' AND p.probin IS NOT NULL)
  AND (o.oprname = ANY ($4)
       -- The planner may put an operator's negator or commutator in its place.
       OR EXISTS (SELECT FROM pg_catalog.pg_operator other
                  WHERE other.oid IN (o.oprnegate, o.oprcom) AND other.oprname = ANY ($4)))
UNION ALL
SELECT 'cast to', format_type(casttarget, NULL), '', false, false, '', {_call_of("castfunc")}
FROM pg_catalog.pg_cast
WHERE oid >= {_FIRST_USER_OID} AND greatest(castsource, casttarget) < {_FIRST_USER_OID}
""").encode()


class Definition(NamedTuple):
    """A row of `_DEFINITIONS`. A boolean is `t` or `f`."""

    kind: str
    name: str
    language: str
    volatile: str
    own_path: str
    body: str
    """A function's text or, if it is compiled, its symbol."""
    uses: str
    """SQL text that names whatever else using the object may run."""


@dataclass(slots=True)
class Names:
    """What SQL text mentions, each with the object whose definition did: none for the caller's."""

    words: dict[str, str] = field(default_factory=dict)
    calls: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    operators: dict[str, str] = field(default_factory=dict)

    def add(self, found: list[Token], source: str) -> None:
        for at, (kind, text) in enumerate(found):
            if kind == "escaped":
                raise UncheckedError('a name written as U&"..." cannot be checked', source)
            if kind == "operator":
                # In `a@-1`, the server may read the sign as an operator of its own.
                self.operators |= dict.fromkeys([text, text.rstrip("+-")], source)
            elif kind in ("word", "quoted"):
                # A database in a single-byte encoding also folds letters beyond ASCII.
                spellings = dict.fromkeys([text, text.lower() if kind == "word" else text], source)
                self.words |= spellings
                if found[at + 1 : at + 2] == [("mark", "(")]:
                    if not _sets_custom_setting(found[at : at + 4]):
                        self.calls |= spellings
                elif at and found[at - 1] == ("mark", "."):
                    self.attributes |= spellings

    def kinds(self) -> tuple[dict[str, str], ...]:
        return self.words, self.calls, self.attributes, self.operators

    def source_of(self, name: str) -> str:
        return next((kind[name] for kind in reversed(self.kinds()) if name in kind), "")


class ReadGuard:
    """Checks reads. A pass holds until any transaction commits, since only that changes a name."""

    def __init__(self, allowed: Collection[str]) -> None:
        self._allowed = allowed
        self._snapshot = ""
        self._passed: set[bytes] = set()

    async def check(self, connection: Connection, sql: bytes) -> None:
        """Raise unless the statement only reads. Asks within the caller's transaction."""
        passed = await self._passed_by(connection)
        if sql in passed:
            return
        found = list(tokens(sql.decode()))
        try:
            _check_command(found)
            await _follow(connection, found, self._allowed, writes=False)
        except UncheckedError as error:
            raise not_a_read(str(error), error.remedy) from None
        if len(sql) <= _MAX_PASSED_BYTES:
            passed.add(sql)

    async def _passed_by(self, connection: Connection) -> set[bytes]:
        # A standby's snapshot does not show every commit, and a pooler's sessions may differ.
        if connection.standby or not connection.direct:
            return set()
        await connection.wire.start(_SNAPSHOT)
        [snapshot] = (await Batch().read_all(connection.wire)).texts()
        await connection.wire.finish()
        if snapshot != self._snapshot or len(self._passed) >= _MAX_PASSED:
            self._snapshot, self._passed = snapshot, set()
        return self._passed


async def check_reversible(
    connection: Connection, texts: Sequence[str], allowed: Collection[str]
) -> None:
    """Raise unless a rollback would undo all that these statements do."""
    try:
        await _follow(
            connection, [token for sql in texts for token in tokens(sql)], allowed, writes=True
        )
    except UncheckedError as error:
        message = f"There is no preview, since a rollback may not undo it: {error}. {error.remedy}"
        raise ToolError(message.rstrip()) from None


async def is_pure(connection: Connection, sql: str) -> bool:
    """Whether a read would leave nothing behind even if it were committed.

    It is asked once, so none is that calls a function whose body a migration may replace.
    """
    found = list(tokens(sql))
    try:
        _check_command(found)
        words, reached = await _follow(connection, found, (), writes=False)
    except UncheckedError:
        return False
    return "set_config" not in words and not any(one.language in _READABLE for one in reached)


def write_in(sql: str) -> str:
    """The command by which a statement plainly writes, if it does."""
    found = [("mark", ";"), *tokens(sql), ("mark", ";")]
    if (verb := next((text for _, text in found if text != ";"), "")) in _LEFT_TO_THE_SERVER:
        return verb
    for before, (kind, word), after in zip(found, found[1:], found[2:], strict=False):
        is_command = verb == "with" and before[1] in "()" and after[0] in ("word", "quoted")
        if is_command and kind == "word" and word in ("insert", "update", "delete", "merge"):
            return word
    return ""


async def _follow(
    connection: Connection, found: list[Token], allowed: Collection[str], *, writes: bool
) -> tuple[set[str], set[Definition]]:
    """Check all that the tokens lead to. Returns the words and definitions met on the way."""
    names = Names(operators=dict.fromkeys(_IMPLIED_OPERATORS.split(), ""))
    names.add(found, "")
    seen: set[tuple[Definition, bool]] = set()
    words: set[str] = set()
    everywhere = False
    while any(names.kinds()):
        words.update(names.words)
        following, definitions = Names(), await _look_up(connection, names, everywhere, writes)
        # From here on, a name may be found on a search path other than ours.
        everywhere = everywhere or any(one.own_path == "t" for one in definitions)
        for one in definitions:
            if (one, everywhere) in seen or (one.kind == "function" and one.name in allowed):
                continue
            seen.add((one, everywhere))
            if one.kind == "foreign table":
                raise UncheckedError(f"{one.name} is a foreign table", names.source_of(one.name))
            if one.kind == "function":
                found = list(tokens(one.body)) if one.language in _READABLE else []
                if fault := (_lasting_effect if writes else _fault)(one, found):
                    source = names.source_of(one.name)
                    raise UncheckedError(f"{one.name}() {fault}", source, one.name)
                following.add(found, f"function {one.name}")
            following.add(list(tokens(one.uses)), f"{one.kind} {one.name}")
        names = following
    return words, {one for one, _ in seen}


def _check_command(found: list[Token]) -> None:
    verb = next((text for _, text in found if text != ";"), "")
    if verb == "explain" and ("word", "execute") in found:
        raise UncheckedError("a prepared statement cannot be checked")
    if verb not in _READS | _LEFT_TO_THE_SERVER:
        raise UncheckedError(
            f"it runs SELECT, WITH, VALUES, TABLE, SHOW and EXPLAIN, not {verb[:32].upper()}"
        )


def _lasting_effect(function: Definition, found: list[Token]) -> str:
    """Why a rollback may not undo a call of this function, if it may not."""
    if function.name in _MOVES_SEQUENCE:
        return "moves a sequence"
    compiled = function.language in ("c", "internal")
    return "" if compiled and _TRANSACTIONAL.fullmatch(function.name) else _fault(function, found)


def _fault(function: Definition, found: list[Token]) -> str:
    """Why a read may not call this function, if it may not."""
    if function.language in ("c", "internal"):
        if _RUNS_SQL.fullmatch(function.name) or _RUNS_SQL.fullmatch(function.body):
            return "runs SQL that cannot be checked"
        harmless = function.volatile == "f" or _HARMLESS.fullmatch(function.name)
        return "" if harmless else "may do more than read"
    if function.language not in _READABLE:
        return f"is written in {function.language}, which cannot be checked"
    for (_, before), (kind, word) in pairwise([("mark", ";"), *found]):
        is_command = word in _COMMANDS and before in _BEFORE_COMMAND
        if kind == "word" and (is_command or word == "execute"):
            return f"uses {word.upper()}, which may do more than read"
    return ""


def _sets_custom_setting(call: list[Token]) -> bool:
    """As in set_config('app.tenant', ...), which row-level security often needs."""
    match call:
        case [(_, "set_config"), _, ("string", name), ("mark", ",")]:
            return bool(_CUSTOM_SETTING.fullmatch(name))
    return False


async def _look_up(
    connection: Connection, names: Names, everywhere: bool, writes: bool
) -> list[Definition]:
    values = [_array(kind).encode() for kind in names.kinds()]
    values += [b"t" if switch else b"f" for switch in (everywhere, writes)]
    wire, query, name = connection.wire, Bound(_DEFINITIONS, values, _TYPES), b""
    if connection.direct and not connection.reset:  # Planning it takes far longer than running it.
        name = await connection.prepared(query)
        wire.queue(b"SET LOCAL plan_cache_mode = force_generic_plan")
    await wire.start(query, then=[b"SET LOCAL plan_cache_mode TO DEFAULT"] * bool(name), name=name)
    batch = await Batch().read_all(wire)
    await wire.finish()
    cells, width = batch.texts(), len(Definition._fields)
    return [Definition(*cells[at : at + width]) for at in range(0, len(cells), width)]


def _array(names: Collection[str]) -> str:
    quoted = (name.replace("\\", "\\\\").replace('"', '\\"') for name in names)
    return "{" + ",".join(f'"{name}"' for name in quoted) + "}"
