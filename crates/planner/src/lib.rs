//! HiveQL queries to DataFusion logical plans.
