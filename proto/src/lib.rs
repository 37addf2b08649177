//! The gRPC service and messages that nodes exchange, generated from `peer.proto`.

tonic::include_proto!("warren.peer.v1");

impl From<request::Kind> for Request {
    fn from(kind: request::Kind) -> Self {
        Self { envelope: None, kind: Some(kind) }
    }
}

impl From<reply::Kind> for Reply {
    fn from(kind: reply::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}
