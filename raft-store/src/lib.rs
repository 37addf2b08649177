//! A Raft log in sled, with payloads in segment files.
