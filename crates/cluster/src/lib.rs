//! Executors and the distribution of plans over them.
