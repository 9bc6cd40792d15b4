//! Hive's file formats as DataFusion sources and writers.
