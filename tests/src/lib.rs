//! Tests of the real binary from Rust.
