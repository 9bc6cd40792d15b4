-- Principals and actions are JSON. Grants name their objects, with '' for the parts that do not apply.

CREATE TABLE skep_roles (
    name TEXT PRIMARY KEY
);
INSERT INTO skep_roles VALUES ('admin'), ('public');

CREATE TABLE skep_memberships (
    role_name TEXT NOT NULL REFERENCES skep_roles (name) ON DELETE CASCADE,
    member TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (role_name, member)
);

CREATE TABLE skep_grants (
    database_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    column_name TEXT NOT NULL,
    uri TEXT NOT NULL,
    principal TEXT NOT NULL,
    action TEXT NOT NULL,
    grant_option BIGINT NOT NULL,
    grantor TEXT NOT NULL,
    granted BIGINT NOT NULL,
    PRIMARY KEY (database_name, table_name, column_name, uri, principal, action)
);
