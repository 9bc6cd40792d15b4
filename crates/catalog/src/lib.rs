//! Databases, tables, partitions and statistics, behind one trait.
