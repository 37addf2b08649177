//! A network that delays, loses and repeats requests, breaks streams, and can be cut in either direction.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use warren_cluster::{Lane, Node, PeerError, Replies, Requests, Transport};
use warren_proto::request::Kind;
use warren_proto::{Reply, Request};

use crate::{World, random};

/// How long the real transport's pings take to give up on a connection.
const PING_TIME: Duration = Duration::from_secs(4);
const RETRY_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Network {
    /// From and to.
    pub cuts: Mutex<BTreeSet<(usize, usize)>>,
    /// The percentage of messages that are lost, and likewise repeated, and likewise slow.
    pub trouble: AtomicU64,
}

impl Network {
    fn strikes(&self) -> bool {
        random::percent(self.trouble.load(Ordering::Relaxed))
    }
}

#[derive(Clone)]
pub struct Endpoint {
    pub world: Arc<World>,
    pub place: usize,
    pub boot: u64,
}

fn lost() -> PeerError {
    PeerError::Unreachable("the connection was lost".into())
}

impl Endpoint {
    fn is_alive(&self) -> bool {
        self.world.machines[self.place].boot.load(Ordering::Relaxed) == self.boot
    }

    fn is_off(&self) -> bool {
        self.world.machines[self.place].is_off.load(Ordering::Relaxed)
    }

    fn at(&self, address: &str) -> Self {
        let place: usize = address.parse().expect("addresses are places");
        Self { world: self.world.clone(), place, boot: self.world.machines[place].boot.load(Ordering::Relaxed) }
    }

    /// Waits out a cut for as long as a connection would.
    async fn reach(&self, other: &Self) -> Result<(), PeerError> {
        let (network, began) = (&self.world.network, Instant::now());
        random::pause(if network.strikes() { 5..300 } else { 0..3 }).await;
        while network.cuts.lock().contains(&(self.place, other.place)) || self.is_off() || other.is_off() {
            if began.elapsed() > PING_TIME {
                return Err(lost());
            }
            sleep(RETRY_TIME).await;
        }
        if self.is_alive() && other.is_alive() && !network.strikes() { Ok(()) } else { Err(lost()) }
    }

    async fn connect(&self, other: &Self) -> Result<Node, PeerError> {
        self.reach(other).await?;
        self.world.machines[other.place].node().ok_or(PeerError::Refused)
    }

    /// Ends when an idle connection would be found broken.
    async fn breakage(self, other: Self) {
        let is_cut = || {
            [(self.place, other.place), (other.place, self.place)]
                .iter()
                .any(|way| self.world.network.cuts.lock().contains(way))
        };
        let mut heard = Instant::now();
        while heard.elapsed() < PING_TIME {
            sleep(RETRY_TIME / 4).await;
            match (is_cut() || self.is_off() || other.is_off(), self.is_alive() && other.is_alive()) {
                (true, _) => {}
                (false, true) => heard = Instant::now(),
                (false, false) => return,
            }
        }
    }

    /// Keeps the order, and ends at the first loss.
    fn carry<T: Send + 'static>(&self, other: &Self, items: BoxStream<'static, T>) -> BoxStream<'static, T> {
        let (from, to) = (self.clone(), other.clone());
        let carried = items.map(move |item| {
            let (from, to) = (from.clone(), to.clone());
            async move { from.reach(&to).await.ok().map(|()| item) }
        });
        let in_order = carried.buffered(16).scan((), |(), item| std::future::ready(item));
        in_order.take_until(self.clone().breakage(other.clone())).boxed()
    }
}

impl Transport for Endpoint {
    fn call(&self, address: &str, request: Request) -> BoxFuture<'static, Result<Reply, PeerError>> {
        let (from, to) = (self.clone(), self.at(address));
        let exchange = move |request: Request| {
            let (from, to) = (from.clone(), to.clone());
            // A request that has left arrives even if its sender stops waiting.
            tokio::spawn(async move {
                let reply = from.connect(&to).await?.answer(request).await;
                to.reach(&from).await.and(reply)
            })
        };
        if self.world.network.strikes() {
            exchange(request.clone());
        }
        exchange(request).map(|outcome| outcome.unwrap_or(Err(lost()))).boxed()
    }

    fn converse(&self, address: &str, _: Lane, requests: Requests) -> BoxFuture<'static, Result<Replies, PeerError>> {
        let (from, to) = (self.clone(), self.at(address));
        let world = self.world.clone();
        let requests = requests.flat_map(move |request| {
            let is_repeated = matches!(request.kind, Some(Kind::Batch(_))) && world.network.strikes();
            stream::repeat(request).take(1 + usize::from(is_repeated))
        });
        Box::pin(async move {
            let replies = from.connect(&to).await?.converse(from.carry(&to, requests.boxed())).await?;
            Ok(to.carry(&from, replies).chain(stream::iter([Err(lost())])).boxed())
        })
    }
}
