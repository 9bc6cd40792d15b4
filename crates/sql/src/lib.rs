//! HiveQL text to statements.
