"""The queries that read pg_catalog."""

import re

_CALL = re.compile(r"\b(?!coalesce|greatest)[a-z_]+\(")


def qualified(sql: str) -> str:
    """Put pg_catalog before each function, or a user's own could be a closer match and be run."""
    return _CALL.sub(r"pg_catalog.\g<0>", sql)


# The name as SQL would write it, with its schema unless the search path leads to it.
_RELATIONS = """
SELECT c.oid, n.nspname, c.relname, c.relispartition,
       c.relrowsecurity, c.oid::pg_catalog.regclass::text AS name,
       pg_table_is_visible(c.oid) AS visible,
       CASE c.relkind WHEN 'r' THEN 'table' WHEN 'p' THEN 'partitioned table' WHEN 'v' THEN 'view'
            WHEN 'm' THEN 'materialized view' ELSE 'foreign table' END AS kind
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
  AND has_schema_privilege(n.oid, 'USAGE')
  AND (has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')
       OR has_table_privilege(c.oid, 'DELETE, TRUNCATE'))
"""

_LISTED = f"""
SELECT * FROM ({_RELATIONS}) r
WHERE NOT relispartition AND nspname NOT IN ('pg_catalog', 'information_schema')
"""

_IN_ORDER = "ORDER BY NOT visible, nspname, relname"

# pg_partition_tree would lock every partition. reltuples is -1 until a table has been analysed.
_ROW_ESTIMATE = """
(WITH RECURSIVE tree AS (
    SELECT r.oid
    UNION ALL
    SELECT i.inhrelid FROM pg_catalog.pg_inherits i JOIN tree ON i.inhparent = tree.oid
    WHERE r.kind = 'partitioned table')
 SELECT sum((SELECT p.reltuples::float8 FROM pg_catalog.pg_class p
             WHERE p.oid = tree.oid AND p.relkind NOT IN ('p', 'v') AND p.reltuples >= 0))::int8
 FROM tree)
"""

LIST = qualified(f"""
WITH matching AS ({_LISTED} AND strpos(lower(name), lower($1)) > 0)
SELECT (SELECT count(*) FROM matching) AS total,
       (SELECT coalesce(json_agg(json_strip_nulls(json_build_object(
                   'name', name, 'kind', kind,
                   'comment', left(obj_description(oid, 'pg_class'), 200),
                   'row_estimate', {_ROW_ESTIMATE})) {_IN_ORDER}), '[]')
        FROM (SELECT * FROM matching {_IN_ORDER} LIMIT $2 OFFSET $3) r) AS page
""")

NAMES = qualified(f"SELECT name FROM ({_LISTED}) r {_IN_ORDER}")

CANDIDATES = qualified(f"""
SELECT nspname, relname, name, visible FROM ({_RELATIONS}) r
WHERE lower(relname) IN (SELECT lower(word) FROM unnest($1::text[]) word)
ORDER BY nspname, relname
""")


def _names_of(numbers: str, table: str) -> str:
    """Column numbers as names, in the order of the numbers rather than of the table."""
    return f"""(
        SELECT json_agg(a.attname ORDER BY k.place)
        FROM unnest({numbers}) WITH ORDINALITY k (number, place)
        JOIN pg_catalog.pg_attribute a ON a.attrelid = {table} AND a.attnum = k.number)"""


# Follows domains and arrays down to an enum.
_ENUM_LABELS = """
(WITH RECURSIVE chain (oid) AS (
    SELECT a.atttypid
    UNION
    SELECT greatest(t.typbasetype, t.typelem) FROM pg_catalog.pg_type t JOIN chain USING (oid))
 SELECT json_agg(e.enumlabel ORDER BY e.enumsortorder)
 FROM pg_catalog.pg_enum e JOIN chain ON e.enumtypid = chain.oid)
"""

DESCRIBE = qualified(f"""
SELECT r.name AS table, r.kind, obj_description(r.oid, 'pg_class') AS comment,
  {_ROW_ESTIMATE} AS row_estimate,
  (SELECT coalesce(json_agg(json_build_object(
      'column_name', a.attname,
      'data_type', format_type(a.atttypid, a.atttypmod),
      'is_nullable', CASE WHEN a.attnotnull OR t.typnotnull THEN 'NO' ELSE 'YES' END,
      'column_default', CASE a.attgenerated WHEN '' THEN pg_get_expr(d.adbin, d.adrelid) END,
      'generated', CASE WHEN a.attgenerated <> '' THEN pg_get_expr(d.adbin, d.adrelid) END,
      'identity', CASE a.attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END,
      'enum_labels', {_ENUM_LABELS},
      'comment', col_description(r.oid, a.attnum)) ORDER BY a.attnum), '[]')
   FROM pg_catalog.pg_attribute a
   JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
   LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
   WHERE a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
  coalesce((SELECT {_names_of("k0.conkey", "r.oid")} FROM pg_catalog.pg_constraint k0
            WHERE k0.conrelid = r.oid AND k0.contype = 'p'), '[]') AS primary_key,
  (SELECT coalesce(json_agg(json_build_object(
      'name', f.conname,
      'columns', {_names_of("f.conkey", "f.conrelid")},
      'references', f.confrelid::pg_catalog.regclass::text,
      'referenced_columns', {_names_of("f.confkey", "f.confrelid")}) ORDER BY f.conname), '[]')
   FROM pg_catalog.pg_constraint f
   WHERE f.conrelid = r.oid AND f.contype = 'f'
     -- A key to a partitioned table has a copy for each of the partitions.
     AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint p
                     WHERE p.oid = f.conparentid AND p.conrelid = r.oid)) AS foreign_keys,
  (SELECT json_agg(DISTINCT f.conrelid::pg_catalog.regclass::text)
   FROM pg_catalog.pg_constraint f
   WHERE f.confrelid = r.oid AND f.contype = 'f' AND f.conparentid = 0) AS referenced_by,
  (SELECT coalesce(json_agg(json_build_object(
      'name', c.relname, 'unique', i.indisunique,
      'definition', pg_get_indexdef(i.indexrelid)) ORDER BY c.relname), '[]')
   FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
   WHERE i.indrelid = r.oid AND i.indisvalid) AS indexes,
  (SELECT json_agg(pg_get_constraintdef(c.oid, true) ORDER BY c.conname)
   FROM pg_catalog.pg_constraint c WHERE c.conrelid = r.oid AND c.contype IN ('c', 'x')) AS checks,
  CASE WHEN r.kind IN ('view', 'materialized view')
       THEN pg_get_viewdef(r.oid, true) END AS definition,
  CASE WHEN r.relrowsecurity THEN json_build_object(
      'note', CASE WHEN NOT row_security_active(r.oid) THEN 'This role bypasses the policies.'
          ELSE 'Policies apply: this role sees only the rows that a permissive one allows it,'
               ' and no rows if there is none.' END,
      'policies', (SELECT coalesce(json_agg(json_strip_nulls(json_build_object(
                       'name', policyname, 'command', cmd, 'roles', roles,
                       'permissive', permissive = 'PERMISSIVE', 'using', qual, 'check', with_check))
                       ORDER BY policyname), '[]')
                   FROM pg_catalog.pg_policies
                   WHERE schemaname = r.nspname AND tablename = r.relname)) END AS row_security,
  pg_get_partkeydef(r.oid) AS partitioned_by,
  CASE r.kind WHEN 'partitioned table'
       THEN (SELECT count(*) FROM pg_catalog.pg_inherits WHERE inhparent = r.oid) END AS partitions
FROM ({_RELATIONS} AND c.oid::pg_catalog.regclass::text = ANY ($1::text[])) r
{_IN_ORDER}
""")
