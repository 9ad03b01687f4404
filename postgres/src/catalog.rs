//! PostgreSQL's tables about itself, as queries of `streams()` and `columns()`, and its settings.

use ripplestream_errors::{Error, Result};

pub(crate) const DATABASE: &str = "ripplestream";

/// Every series, and the table `series` of them all unless a stream has that name.
const TABLES: &str = "SELECT stream AS name, 'r' AS kind FROM streams() WHERE kind = 'series'
    UNION ALL SELECT 'series', 'v' FROM streams()
    HAVING bool_or(kind = 'series') AND NOT bool_or(lower(stream) = 'series')";

const COLUMNS: &str = "SELECT stream AS owner, name, type_oid(type) AS type, place FROM columns()
    UNION ALL SELECT 'series', name, type, CAST(row_number() OVER (ORDER BY place, name) AS BIGINT) FROM (
        SELECT min(name) AS name, max(type_oid(type)) AS type, min(place) AS place FROM columns()
        WHERE lower(name) <> 'stream' GROUP BY lower(name) UNION ALL SELECT 'stream', 25, 0
    ) AS joined WHERE (SELECT count(*) FROM streams() WHERE lower(stream) = 'series') = 0";

/// The query that a table of PostgreSQL's stands for. One that has none here is [empty](is_empty).
pub(crate) fn definition(schema: Option<&str>, table: &str) -> Option<String> {
    Some(match (schema.unwrap_or("pg_catalog"), table) {
        ("information_schema", "schemata") => {
            format!("SELECT '{DATABASE}' AS catalog_name, 'public' AS schema_name, '{DATABASE}' AS schema_owner")
        }
        ("information_schema", "tables") => format!(
            "SELECT '{DATABASE}' AS table_catalog, 'public' AS table_schema, name AS table_name,
                CASE kind WHEN 'r' THEN 'BASE TABLE' ELSE 'VIEW' END AS table_type FROM ({TABLES}) AS t"
        ),
        ("information_schema", "columns") => format!(
            "SELECT '{DATABASE}' AS table_catalog, 'public' AS table_schema, owner AS table_name, name AS column_name,
                place AS ordinal_position, CAST(NULL AS TEXT) AS column_default, 'YES' AS is_nullable,
                format_type(type, 0) AS data_type, type_name(type) AS udt_name, 'pg_catalog' AS udt_schema,
                CAST(NULL AS INT) AS character_maximum_length, CAST(NULL AS INT) AS numeric_precision,
                CAST(NULL AS INT) AS numeric_scale FROM ({COLUMNS}) AS t"
        ),
        ("pg_catalog", "pg_tables") => format!(
            "SELECT 'public' AS schemaname, name AS tablename, '{DATABASE}' AS tableowner FROM ({TABLES}) AS t WHERE kind = 'r'"
        ),
        ("pg_catalog", "pg_namespace") => {
            "SELECT * FROM (VALUES (11, 'pg_catalog', 10), (2200, 'public', 10)) AS t (oid, nspname, nspowner)".into()
        }
        ("pg_catalog", "pg_database") => format!(
            "SELECT 1 AS oid, '{DATABASE}' AS datname, 10 AS datdba, 6 AS encoding, true AS datallowconn, false AS datistemplate"
        ),
        ("pg_catalog", "pg_am") => "SELECT 2 AS oid, 'heap' AS amname".into(),
        ("pg_catalog", "pg_description") => "SELECT 0 AS objoid, 0 AS classoid, 0 AS objsubid, '' AS description WHERE false".into(),
        ("pg_catalog", "pg_class") => format!(
            "SELECT table_oid(name) AS oid, name AS relname, 2200 AS relnamespace, kind AS relkind, 10 AS relowner, 2 AS relam,
                0 AS relchecks, 0 AS reltablespace, 0 AS reloftype, 0 AS reltoastrelid, false AS relhasindex,
                false AS relhasrules, false AS relhastriggers, false AS relrowsecurity, false AS relforcerowsecurity,
                false AS relispartition, 'p' AS relpersistence, 'd' AS relreplident FROM ({TABLES}) AS t"
        ),
        ("pg_catalog", "pg_attribute") => format!(
            "SELECT table_oid(owner) AS attrelid, name AS attname, type AS atttypid, place AS attnum, -1 AS atttypmod,
                false AS attnotnull, false AS atthasdef, false AS attisdropped, '' AS attidentity, '' AS attgenerated
                FROM ({COLUMNS}) AS t"
        ),
        ("pg_catalog", "pg_type") => "SELECT oid, type_name(oid) AS typname, 11 AS typnamespace, 'b' AS typtype,
                0 AS typelem, 0 AS typarray, 0 AS typbasetype, 0 AS typrelid, ',' AS typdelim, false AS typnotnull
                FROM (VALUES (16), (20), (21), (23), (25), (700), (701), (1082), (1083), (1114), (1184), (1186), (1700)) AS t (oid)"
            .into(),
        _ => return None,
    })
}

/// Whether it is a table of things that a store has none of, such as indexes, policies and extensions.
pub(crate) fn is_empty(schema: Option<&str>, table: &str) -> bool {
    const BARE: [&str; 8] = [
        "pg_extension",
        "pg_index",
        "pg_indexes",
        "pg_constraint",
        "pg_views",
        "pg_matviews",
        "pg_enum",
        "pg_range",
    ];
    let is_its_own =
        schema.map_or(BARE.contains(&table), |it| ["pg_catalog", "information_schema"].contains(&it));
    is_its_own && definition(schema, table).is_none()
}

/// What `SHOW` and `current_setting` give. The version is that which pgwire announces.
pub(crate) fn setting(name: &str) -> Result<&'static str> {
    Ok(match name {
        "server_version" => "16.6",
        "server_version_num" => "160006",
        "search_path" => "public",
        "timezone" | "time_zone" => "UTC",
        "datestyle" => "ISO, YMD",
        "client_encoding" | "server_encoding" => "UTF8",
        "transaction_isolation" | "transaction_isolation_level" => "read committed",
        "standard_conforming_strings" | "integer_datetimes" | "transaction_read_only" => "on",
        "max_identifier_length" => "1024",
        _ => return Err(Error::Usage(format!("there is no setting {name:?}"))),
    })
}
