//! A request that has been let in, and the ways to answer it.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::Value;
use tokio::time::Instant;
use warren_state::{Admin, Exchange, Queue, State, User, Vhost};

use crate::access::sees;
use crate::error::{Found, Refusal, Result};
use crate::fields::Fields;
use crate::rates::Past;
use crate::server::Server;
use crate::{json, listing};

pub type Answer = Result<Response>;

pub struct Call {
    /// The path as [`crate::routes`] lists it.
    pub route: &'static str,
    pub server: Arc<Server>,
    pub user: User,
    pub state: State,
    pub began: Instant,
    pub past: Option<Past>,
    pub path: HashMap<String, String>,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    /// Empty if the route has no such part.
    pub fn part(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    /// Paths know the default exchange under a name.
    pub fn exchange_part(&self, name: &str) -> &str {
        if self.part(name) == "amq.default" { "" } else { self.part(name) }
    }

    pub fn vhost(&self) -> Result<&Vhost> {
        self.state.vhost(self.part("vhost")).found()
    }

    /// The virtual host in the path, or else all that the user sees.
    pub fn vhosts(&self) -> impl Iterator<Item = &Vhost> {
        let named = self.path.get("vhost");
        self.state.vhosts().filter(move |it| named.is_none_or(|name| **name == *it.name) && sees(&self.user, it))
    }

    pub fn queue(&self) -> Result<&Queue> {
        self.vhost()?.queue(self.part("queue")).found()
    }

    pub fn exchange(&self) -> Result<&Exchange> {
        self.vhost()?.exchange(self.exchange_part("exchange")).found()
    }

    pub fn option<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &String| text.parse().map_err(|_| Refusal::bad(format!("{text:?} is no value for {name}")));
        self.query.get(name).filter(|text| !text.is_empty()).map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.option(name)?.unwrap_or(false))
    }

    /// Reads the body, which is a JSON object or empty.
    pub fn read<T>(&self, read: impl FnOnce(Fields) -> Result<T, String>) -> Result<T> {
        let body = if self.body.is_empty() { Ok(Value::Object(Default::default())) } else { json::parse(&self.body) };
        body.and_then(|body| read(Fields::of(&body)?)).map_err(Refusal::bad)
    }

    pub fn show(&self, value: Value) -> Answer {
        Ok(axum::Json(listing::with_columns(self, value)).into_response())
    }

    /// Says whether anything was created or deleted.
    pub async fn administer(&self, change: impl Into<Admin>) -> Result<bool> {
        Ok(self.server.node.administer(&change.into()).await??)
    }

    pub async fn put(&self, change: impl Into<Admin>) -> Answer {
        self.administer(change).await.map(created)
    }

    pub async fn delete(&self, change: impl Into<Admin>) -> Answer {
        self.administer(change).await.map(|_| done())
    }
}

pub fn created(is_new: bool) -> Response {
    if is_new { StatusCode::CREATED.into_response() } else { done() }
}

pub fn done() -> Response {
    StatusCode::NO_CONTENT.into_response()
}
