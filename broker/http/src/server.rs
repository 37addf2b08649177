//! Accepts HTTP clients.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use futures_util::future::join_all;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tower::Layer;
use warren_cluster::Node;
use warren_tls::Listener;

use crate::access::Peer;
use crate::rates::History;
use crate::routes;

const CONNECTIONS_MAX: usize = 1024;
/// For the TLS handshake, for a request's head, and between requests.
const HEAD_TIME: Duration = Duration::from_secs(30);
const HEAD_BYTES_MAX: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// More listings at once would only take the cores from the messages.
const LISTINGS_MAX: usize = 2;

#[derive(Clone, Copy)]
pub struct Options {
    pub message_bytes_max: u64,
    pub guest_from_anywhere: bool,
}

pub(crate) struct Server {
    pub node: Node,
    pub options: Options,
    pub history: History,
    listings: Arc<Semaphore>,
}

impl Server {
    /// Runs work whose length depends on the size of the state or of a body, away from the threads that move messages.
    pub async fn aside<R: Send + 'static>(&self, work: impl FnOnce() -> R + Send + 'static) -> R {
        in_turn(&self.listings, work).await
    }
}

/// The work holds the turn, since it runs on when its client has hung up.
async fn in_turn<R: Send + 'static>(turns: &Arc<Semaphore>, work: impl FnOnce() -> R + Send + 'static) -> R {
    let turn = turns.clone().acquire_owned().await;
    let working = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    working.await.expect("the work does not panic")
}

/// Runs for as long as it is polled.
pub async fn serve(listeners: Vec<Listener>, node: Node, options: Options) {
    let server = Arc::new(Server {
        node,
        options,
        history: History::default(),
        listings: Arc::new(Semaphore::new(LISTINGS_MAX)),
    });
    let (router, permits) = (routes::router(server.clone()), Arc::new(Semaphore::new(CONNECTIONS_MAX)));
    let accepting = join_all(listeners.into_iter().map(|listener| accept(listener, &router, &permits)));
    tokio::join!(accepting, server.history.record(&server));
}

async fn accept(listener: Listener, router: &Router, permits: &Arc<Semaphore>) {
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, address)) = listener.socket.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let peer = Peer { is_loopback: address.ip().to_canonical().is_loopback() };
        let (router, tls) = (router.clone(), listener.tls.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok();
            match tls {
                None => attend(stream, router, peer).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(HEAD_TIME, tls.accept(stream)).await {
                        attend(stream, router, peer).await;
                    }
                }
            }
            drop(permit);
        });
    }
}

async fn attend(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, peer: Peer) {
    let served = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(HEAD_BYTES_MAX)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(Extension(peer).layer(router)));
    if let Err(error) = served.await {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn work_that_nobody_waits_for_keeps_its_turn_until_it_ends() {
        let (turns, (finish, finished)) = (Arc::new(Semaphore::new(1)), std::sync::mpsc::channel());
        assert_eq!(in_turn(&turns, move || finished.recv()).now_or_never(), None);
        assert_eq!(turns.available_permits(), 0);

        finish.send(()).unwrap();
        assert_eq!(in_turn(&turns, || "next").await, "next");
    }
}
