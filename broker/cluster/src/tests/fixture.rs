//! Three real nodes in this process, which talk gRPC over loopback, and a client without AMQP.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use warren_state::{
    Commands, ConnectionRequest, DeclareQueue, Event, Login, Message, PublishOptions, Reply, Request, Topology,
};

use super::held_disk::HeldDisk;
use crate::{Capacity, Config, Grpc, Host, Keys, Node, RealHost, Role, Session, serve_peers};

const PATIENCE: Duration = Duration::from_secs(60);

pub async fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe() {
                Some(found) => return found,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// Says that little of the disk is free, so that little log is kept for a member that lags.
struct SmallHost;

impl Host for SmallHost {
    fn wall_ms(&self) -> u64 {
        RealHost.wall_ms()
    }

    fn random(&self) -> u64 {
        RealHost.random()
    }

    fn capacity(&self, _: &Path) -> Capacity {
        Capacity { disk_free_bytes: 16 << 20, disk_bytes: 32 << 20, ..Capacity::default() }
    }
}

pub struct Member {
    pub node: Node,
    pub disk: HeldDisk,
    pub tasks: JoinSet<()>,
    _data: TempDir,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.disk.hold_syncs(false);
    }
}

/// The leader comes first.
pub async fn three_nodes() -> [Member; 3] {
    let keys = Keys::derive(&"s".repeat(32)).unwrap();
    let (mut listeners, mut peers, mut members) = (Vec::new(), BTreeMap::new(), Vec::new());
    for seat in 1..=3 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        peers.insert(seat, listener.local_addr().unwrap().to_string());
        listeners.push((seat, listener));
    }
    for (seat, listener) in listeners {
        let (data, disk, mut tasks) = (TempDir::new().unwrap(), HeldDisk::default(), JoinSet::new());
        let node = Node::new(Config {
            seat,
            address: peers[&seat].clone(),
            peers: peers.clone(),
            store: raft_store::Options { disk: Arc::new(disk.clone()), segment_bytes: 1 << 20, ..Default::default() },
            transport: Arc::new(Grpc::new(Some(keys.clone()))),
            host: Arc::new(SmallHost),
            ..Config::single(data.path())
        });
        tasks.spawn(serve_peers(listener, keys.clone(), node.clone()));
        let running = node.clone().run();
        tasks.spawn(async { running.await.unwrap() });
        members.push(Member { node, disk, tasks, _data: data });
    }
    let leader = eventually("three ready nodes", || {
        let status = members[0].node.status();
        let is_well = |member: &crate::MemberStatus| member.is_caught_up && member.role != Role::Learner;
        let are_ready = members.iter().all(|member| member.node.readiness().is_ok());
        status.leader.filter(|_| are_ready && status.members.iter().all(is_well))
    })
    .await;
    members.swap(0, leader as usize - 1);
    members.try_into().ok().unwrap()
}

/// A connection with one open channel, and a queue that all clients share.
pub struct Client {
    session: Session,
    events: VecDeque<Event>,
}

impl Client {
    pub async fn connect(node: &Node) -> Self {
        let mut client = Self { session: node.session().unwrap(), events: VecDeque::new() };
        let user_revision = node.read(|state| state.user("guest").unwrap().revision);
        let login = Login { vhost: "/".into(), user: "guest".into(), user_revision, client: None };
        let (id, mut commands) = (client.session.id(), Commands::new());
        commands.connection(id, &ConnectionRequest::Open(login.into()));
        commands.request(id.channel(1), &Request::Open);
        client.session.submit(&mut commands);
        assert!(matches!(client.next().await, Event::Reply(_)));
        let queue = DeclareQueue { name: "work".into(), durable: true, ..DeclareQueue::default() };
        client.ask(Request::Topology(Topology::DeclareQueue(queue))).await;
        client
    }

    pub async fn next(&mut self) -> Event {
        if self.events.is_empty() {
            let mut effects = Vec::new();
            timeout(PATIENCE, self.session.effects(&mut effects)).await.unwrap().unwrap();
            self.events.extend(effects.into_iter().map(|effect| effect.event));
        }
        self.events.pop_front().unwrap()
    }

    pub async fn ask(&mut self, request: Request) -> Reply {
        let mut commands = Commands::new();
        commands.request(self.session.id().channel(1), &request);
        self.session.submit(&mut commands);
        match self.next().await {
            Event::Reply(reply) => reply,
            other => panic!("{request:?} got {other:?}"),
        }
    }

    pub fn publish(&self, body: &str) {
        let message =
            Message { routing_key: b"work", properties: &[0, 0], body: body.as_bytes(), ..Message::default() };
        let mut commands = Commands::new();
        commands.publish(self.session.id().channel(1), PublishOptions { mandatory: true, confirm: true }, &message);
        self.session.submit(&mut commands);
    }

    pub async fn confirms(&mut self, mut wanted: u32) {
        while wanted > 0 {
            match self.next().await {
                Event::Confirm { count, accepted: true } => wanted = wanted.strict_sub(count),
                other => panic!("a publish got {other:?}"),
            }
        }
    }

    pub async fn get(&mut self) -> Option<String> {
        let Reply::Got { delivery, .. } = self.ask(Request::Get { queue: "work".into(), no_ack: false }).await else {
            return None;
        };
        let stored = self.session.bodies().read(vec![delivery.message]).await.remove(0).unwrap();
        Some(String::from_utf8(Message::parse(&stored).unwrap().body.to_vec()).unwrap())
    }
}
