//! The gRPC services and messages that nodes exchange.
