//! Commits stopped at every step.
