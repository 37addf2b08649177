//! The management API, the web UI and metrics.
