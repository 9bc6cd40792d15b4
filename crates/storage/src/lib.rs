//! Object stores, the path policy and the atomic commit.
