//! Refusals, in the shape that RabbitMQ gives them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use warren_cluster::Unavailable;
use warren_wire::{AmqpError, ReplyCode};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: StatusCode,
    pub reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub fn bad(reason: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub fn unauthorised(reason: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, reason)
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not Found")
    }
}

pub trait Found<T> {
    fn found(self) -> Result<T>;
}

impl<T> Found<T> for Option<T> {
    fn found(self) -> Result<T> {
        self.ok_or_else(Refusal::not_found)
    }
}

impl From<Unavailable> for Refusal {
    fn from(reason: Unavailable) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

impl From<AmqpError> for Refusal {
    fn from(error: AmqpError) -> Self {
        let status = match error.code {
            ReplyCode::NotFound => StatusCode::NOT_FOUND,
            ReplyCode::AccessRefused | ReplyCode::NotAllowed => StatusCode::UNAUTHORIZED,
            ReplyCode::ConnectionForced => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.reason)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let error = match self.status {
            StatusCode::NOT_FOUND => "Object Not Found".into(),
            StatusCode::UNAUTHORIZED => "not_authorised".into(),
            other => other.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_"),
        };
        (self.status, Json(json!({"error": error, "reason": self.reason}))).into_response()
    }
}
