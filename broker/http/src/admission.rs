//! The checks that every request to the API passes on the way to its handler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Query, RawPathParams, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::time::{Instant, timeout};

use crate::access::{self, Credentials, Peer, Tag};
use crate::call::{Answer, Call};
use crate::error::{Refusal, Result};
use crate::routes::{Handler, Route};
use crate::server::Server;

const BODY_BYTES_MAX: usize = 1 << 20;
/// For a message, or a file of definitions.
const LARGE_BODY_BYTES_MAX: usize = 64 << 20;
const BODY_TIME: Duration = Duration::from_secs(120);

pub async fn respond(route: &'static Route, server: Arc<Server>, request: Request) -> Response {
    // The web UI has a login form of its own.
    let wants_prompt = !request.headers().contains_key("x-requested-with");
    let mut response = handle(route, server, request).await.into_response();
    let is_refused = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    if is_refused && wants_prompt {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Warren\""));
    }
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn handle(route: &'static Route, server: Arc<Server>, request: Request) -> Answer {
    let call = admit(route, server.clone(), request).await?;
    match route.handler {
        Handler::Look(look) => server.aside(move || look(&call)).await,
        Handler::Local(look) => look(&call),
        Handler::Act(act) => act(call).await,
    }
}

async fn admit(route: &'static Route, server: Arc<Server>, request: Request) -> Result<Call> {
    let (mut parts, body) = request.into_parts();
    access::refuse_other_sites(&parts.headers)?;
    let credentials = Credentials::of(&parts.headers)?;
    // Unboxed, this future nests deeper than the compiler will lay out.
    let barrier = Box::pin(server.node.read_barrier()).await;
    let (state, began, past) = (server.node.state(), Instant::now(), server.history.past());
    if !matches!(route.handler, Handler::Local(_)) || !state.is_bootstrapped() {
        barrier?;
    }
    let is_local = parts.extensions.get::<Peer>().is_some_and(|peer| access::is_local(*peer, &parts.headers));
    let user = credentials.check(&state, is_local || server.options.guest_from_anywhere)?.clone();
    Tag::Management.require(&user).and_then(|()| route.tag.require(&user))?;

    let path = RawPathParams::from_request_parts(&mut parts, &()).await.map_err(Refusal::bad)?;
    let path: HashMap<String, String> = path.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let makes_vhost = (route.method, route.path) == ("PUT", "/api/vhosts/{vhost}");
    if let Some(name) = path.get("vhost").filter(|_| !makes_vhost) {
        access::require_vhost(
            &user,
            state.vhost(name),
            route.method != "GET" && matches!(route.handler, Handler::Act(_)),
        )?;
    }
    let Query(query) = Query::try_from_uri(&parts.uri).map_err(Refusal::bad)?;
    let is_large = route.path.ends_with("/publish") || route.path.starts_with("/api/definitions");
    let body = read_body(body, if is_large { LARGE_BODY_BYTES_MAX } else { BODY_BYTES_MAX }).await?;

    Ok(Call { route: route.path, server, user, state, began, past, path, query, headers: parts.headers, body })
}

async fn read_body(body: Body, bytes_max: usize) -> Result<Bytes> {
    let too_large =
        || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut off or over {} MiB", bytes_max >> 20));
    if body.size_hint().lower() > bytes_max as u64 {
        return Err(too_large());
    }
    let read = timeout(BODY_TIME, axum::body::to_bytes(body, bytes_max)).await;
    read.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?
        .map_err(|_| too_large())
}
