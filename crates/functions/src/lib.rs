//! Hive's types, casts, coercion and built-in functions on DataFusion.
