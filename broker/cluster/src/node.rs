//! The handle through which the rest of the broker uses the cluster.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use raft_store::Store;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use warren_proto::request::Kind;
use warren_state::{Admin, Alarms, Commands, Event, State, Time};
use warren_wire::AmqpError;

use crate::clock::Clock;
use crate::founding::Search;
use crate::metrics::Metrics;
use crate::net::echo::Echoes;
use crate::replica::Replica;
use crate::{Bodies, Config, PeerError, Resources, Session, Status, life, status};

/// Why a node cannot serve clients. The text is what they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the node is starting, or waits for the other nodes")]
    Starting,
    #[error("the node cannot reach a majority of the cluster")]
    NoMajority,
    #[error("the node is catching up with the cluster")]
    Behind,
    #[error("the cluster took the node for dead")]
    LeaseLost,
    #[error("the node's state differs from that of the majority")]
    Drifted,
    #[error("the node has been removed from the cluster")]
    Removed,
    #[error("the node is shutting down")]
    Stopping,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RemoveError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub(crate) enum Phase {
    /// The store is being opened or has been closed.
    Closed,
    /// The node belongs to no cluster yet.
    Searching(Arc<Search>),
    Running(Arc<Replica>),
}

impl Phase {
    pub fn identity(&self) -> Option<warren_proto::Identity> {
        match self {
            Self::Closed => None,
            Self::Searching(search) => Some(search.identity),
            Self::Running(replica) => {
                let seat = replica.shared.config.seat;
                Some(warren_proto::Identity { id: replica.id, seat, cluster: replica.dialer.cluster })
            }
        }
    }

    pub fn replica(&self) -> Option<Arc<Replica>> {
        match self {
            Self::Running(replica) => Some(replica.clone()),
            _ => None,
        }
    }
}

/// What lasts through all of a node's lives.
pub(crate) struct Shared {
    pub config: Arc<Config>,
    pub started: Instant,
    pub phase: watch::Sender<Phase>,
    pub store: Mutex<Option<Store>>,
    pub state: Mutex<State>,
    pub clock: Mutex<Clock>,
    readiness: watch::Sender<Result<(), Unavailable>>,
    /// Those of all nodes together, from the state.
    pub alarms: watch::Sender<Alarms>,
    /// What this node's disk and memory call for. It is put into the log under each of the node's leases.
    pub own_alarms: watch::Sender<Alarms>,
    pub resources: Mutex<Resources>,
    pub stopping: CancellationToken,
    pub metrics: Metrics,
    pub echoes: Echoes,
}

impl Shared {
    pub fn readiness(&self) -> Result<(), Unavailable> {
        if self.stopping.is_cancelled() { Err(Unavailable::Stopping) } else { *self.readiness.borrow() }
    }

    /// Returns what it was before.
    pub fn set_readiness(&self, readiness: Result<(), Unavailable>) -> Result<(), Unavailable> {
        self.readiness.send_replace(readiness)
    }
}

/// Clones are handles to the same node.
#[derive(Clone)]
pub struct Node {
    pub(crate) shared: Arc<Shared>,
}

impl Node {
    /// It does nothing until it is [run](Self::run).
    pub fn new(config: Config) -> Self {
        let shared = Shared {
            config: Arc::new(config),
            started: Instant::now(),
            phase: watch::Sender::new(Phase::Closed),
            store: Mutex::default(),
            state: Mutex::default(),
            clock: Mutex::default(),
            readiness: watch::Sender::new(Err(Unavailable::Starting)),
            alarms: watch::Sender::default(),
            own_alarms: watch::Sender::default(),
            resources: Mutex::default(),
            stopping: CancellationToken::new(),
            metrics: Metrics::default(),
            echoes: Echoes::default(),
        };
        Self { shared: Arc::new(shared) }
    }

    /// Runs until the node has been [stopped](Self::stop) or cannot go on. Dropping the future is like a crash.
    pub async fn run(self) -> anyhow::Result<()> {
        life::run(&self.shared).await
    }

    /// Begins a graceful stop, which takes a few election timeouts at most.
    pub fn stop(&self) {
        self.shared.stopping.cancel();
    }

    /// Is cancelled when a graceful stop begins.
    pub fn stopping(&self) -> CancellationToken {
        self.shared.stopping.child_token()
    }

    pub fn seat(&self) -> u64 {
        self.shared.config.seat
    }

    pub fn readiness(&self) -> Result<(), Unavailable> {
        self.shared.readiness()
    }

    /// Waits until the node serves clients.
    pub async fn ready(&self) {
        self.shared.readiness.subscribe().wait_for(Result::is_ok).await.expect("this handle keeps the sender");
    }

    pub fn session(&self) -> Result<Session, Unavailable> {
        let replica = self.serving()?;
        Session::attach(replica.mirror.tenure().ok_or(Unavailable::LeaseLost)?, replica.bodies.clone())
    }

    /// Afterwards this node's state has everything that was committed before the call, through any node.
    pub async fn read_barrier(&self) -> Result<(), Unavailable> {
        let replica = self.serving()?;
        timeout(replica.timing.patience(), replica.read_barrier()).await.map_err(|_| Unavailable::NoMajority)
    }

    /// Nothing is applied meanwhile, so be brief, or take a [copy](Self::state).
    pub fn read<R>(&self, read: impl FnOnce(&State) -> R) -> R {
        read(&self.shared.state.lock())
    }

    /// A copy that shares its memory with the original.
    pub fn state(&self) -> State {
        self.read(State::clone)
    }

    /// Commits an operator's change, and gives the state machine's [answer](Event::Answer).
    pub async fn administer(&self, change: &Admin) -> Result<Result<bool, AmqpError>, Unavailable> {
        let (session, mut commands, mut effects) = (self.session()?, Commands::new(), Vec::new());
        commands.admin(session.id(), change);
        session.submit(&mut commands);
        loop {
            session.effects(&mut effects).await?;
            for effect in effects.drain(..) {
                if let Event::Answer(answer) = effect.event {
                    return Ok(answer.map_err(|error| *error));
                }
            }
        }
    }

    /// The log's clock, which runs on while nothing is written.
    pub fn now(&self) -> Time {
        Time(self.shared.clock.lock().reading(Instant::now(), self.shared.config.host.wall_ms()).ms())
    }

    pub fn bodies(&self) -> Result<Bodies, Unavailable> {
        Ok(self.replica()?.bodies.clone())
    }

    /// The alarms of all nodes together.
    pub fn alarms(&self) -> watch::Receiver<Alarms> {
        self.shared.alarms.subscribe()
    }

    /// What this node knows of the cluster, without asking anybody.
    pub fn status(&self) -> Status {
        status::gather(&self.shared)
    }

    /// Retires a seat, unless the remaining nodes that are up would be no majority.
    pub async fn remove_member(&self, seat: u64) -> Result<(), RemoveError> {
        let replica = self.serving()?;
        match timeout(replica.timing.patience(), replica.ask_leader(Kind::RemoveSeat(seat))).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(PeerError::Denied(reason))) => Err(RemoveError::Refused(reason)),
            _ => Err(Unavailable::NoMajority.into()),
        }
    }

    pub fn register_histograms(&self, registry: &mut Registry) {
        self.shared.metrics.register(registry);
    }

    /// For a simulation, whose store has no threads: does one piece of their work, and says whether there was any.
    pub fn step_store(&self) -> bool {
        self.shared.store.lock().clone().is_some_and(|store| store.step())
    }

    pub(crate) fn replica(&self) -> Result<Arc<Replica>, Unavailable> {
        self.shared.phase.borrow().replica().ok_or(Unavailable::Starting)
    }

    fn serving(&self) -> Result<Arc<Replica>, Unavailable> {
        self.readiness().and_then(|()| self.replica())
    }
}
