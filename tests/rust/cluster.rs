//! Three real `warren serve` processes, for tests that use Rust clients.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(60);
const GUEST_LOGIN: &str = "Basic Z3Vlc3Q6Z3Vlc3Q=";

pub struct Cluster {
    pub nodes: Vec<Node>,
    directory: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let nodes =
            (1..=3).map(|id| Node { id, amqp: Port::new(), http: Port::new(), peer: Port::new(), process: None });
        let mut cluster = Self { nodes: nodes.collect(), directory: TempDir::new().unwrap() };
        cluster.revive();
        cluster
    }

    /// Starts the nodes that are down, waits until all are ready, and puts the leader first.
    pub fn revive(&mut self) {
        let peers: Vec<_> = self.nodes.iter().map(|node| format!("{}={}", node.id, node.peer.address)).collect();
        for node in self.nodes.iter_mut().filter(|node| node.process.is_none()) {
            node.spawn(self.directory.path(), &peers.join(","));
        }
        wait_for("all nodes to be ready", || self.nodes.iter().all(|node| node.get("/readyz").is_some()).then_some(()));
        let leader = wait_for("a leader", || self.nodes.iter().position(Node::leads));
        self.nodes.swap(0, leader);
    }

    pub fn kill_all(&mut self) {
        for process in self.nodes.iter_mut().filter_map(|node| node.process.as_mut()) {
            process.kill().unwrap();
        }
        self.nodes.iter_mut().for_each(Node::kill);
    }
}

pub struct Node {
    id: u64,
    amqp: Port,
    http: Port,
    peer: Port,
    process: Option<Child>,
}

impl Node {
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.amqp.address)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    fn spawn(&mut self, directory: &Path, peers: &str) {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(binary()).arg("serve");
        command.env_clear().env("WARREN_CLUSTER_SECRET", "a secret of thirty-two bytes or more");
        command.arg("--data-dir").arg(directory.join(self.id.to_string()));
        command.args(["--node-id", &self.id.to_string(), "--peers", peers, "--log-level", "error"]);
        for (name, port) in [("amqp", &self.amqp), ("http", &self.http), ("cluster", &self.peer)] {
            command.arg(format!("--{name}-listen={}", port.address));
        }
        self.process = Some(command.spawn().unwrap());
    }

    fn get(&self, path: &str) -> Option<ureq::Body> {
        let request = ureq::get(format!("http://{}{path}", self.http.address)).header("Authorization", GUEST_LOGIN);
        let response = request.config().proxy(None).timeout_global(Some(PATIENCE)).build().call();
        response.ok().map(|response| response.into_body())
    }

    fn leads(&self) -> bool {
        let members: Vec<Value> = self.get("/api/nodes").and_then(|mut body| body.read_json().ok()).unwrap_or_default();
        members.iter().any(|member| member["node_id"] == self.id && member["raft_role"] == "leader")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A port that stays reserved while its node is down. With SO_REUSEADDR, the node may listen beside the reservation.
struct Port {
    address: SocketAddr,
    _reservation: Socket,
}

impl Port {
    fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        Self { address: socket.local_addr().unwrap().as_socket().unwrap(), _reservation: socket }
    }
}

/// Test programs are in `deps`, beside the binary of the same build.
fn binary() -> PathBuf {
    let built = || std::env::current_exe().unwrap().parent().unwrap().with_file_name("warren");
    let binary = std::env::var_os("BROKER_BINARY").map_or_else(built, PathBuf::from);
    assert!(binary.exists(), "{} is missing: run `cargo build`, or set BROKER_BINARY", binary.display());
    binary
}

fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
