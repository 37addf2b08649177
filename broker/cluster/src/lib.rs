//! A node of the cluster: Raft, the proposer, peers and membership.
