-- Read by both SQLite and PostgreSQL. A released migration never changes: add another.
-- Definitions and statistics are JSON. What is searched by range is BYTEA, which both order bytewise.

-- One row. Every writer starts by raising the sequence, which also makes writers take turns.
CREATE TABLE skep_state (
    sequence BIGINT NOT NULL,
    policy_version BIGINT NOT NULL
);
INSERT INTO skep_state VALUES (0, 0);

CREATE TABLE skep_databases (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE skep_tables (
    id BIGINT PRIMARY KEY,
    database_name TEXT NOT NULL REFERENCES skep_databases (name),
    name TEXT NOT NULL,
    location BYTEA NOT NULL,
    summary TEXT NOT NULL,
    definition TEXT NOT NULL,
    statistics TEXT NOT NULL,
    UNIQUE (database_name, name)
);
CREATE INDEX skep_tables_by_location ON skep_tables (location);

-- key0 to key3 are the first four values, encoded to sort as their types do.
CREATE TABLE skep_partitions (
    table_id BIGINT NOT NULL REFERENCES skep_tables (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    key0 BYTEA,
    key1 BYTEA,
    key2 BYTEA,
    key3 BYTEA,
    location BYTEA NOT NULL,
    statistics TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (table_id, name)
);
CREATE INDEX skep_partitions_by_keys ON skep_partitions (table_id, key0, key1, key2, key3, name);
CREATE INDEX skep_partitions_by_location ON skep_partitions (location, table_id);
