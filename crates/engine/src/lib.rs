//! Sessions, operations and commands.
