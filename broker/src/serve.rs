//! `warren serve`: puts a node and its ports together, and runs them until a signal comes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use warren_cluster::{Config, Grpc, Keys, Limits, Node, Timing, serve_peers};
use warren_tls::{Listener, Tls};

use crate::settings::{ClusterSettings, Settings, hostname};
use crate::{bootstrap, listen, logging};

pub fn run(settings: Settings) -> anyhow::Result<()> {
    logging::start(settings.log_format, settings.log_level);
    raise_file_limit();
    let runtime = runtime(&settings).context("cannot start the threads")?;
    let outcome = runtime.block_on(serve(settings));
    runtime.shutdown_background();
    outcome
}

/// The store and the kernel's networking need cores too. One thread alone saves every hand-over between threads.
fn runtime(settings: &Settings) -> std::io::Result<Runtime> {
    let half_of_the_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
    match settings.workers.map_or_else(half_of_the_cores, usize::from) {
        0 | 1 => Builder::new_current_thread().enable_all().build(),
        workers => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    }
}

/// Each client takes a file descriptor, and the usual soft limit is 1,024.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

async fn serve(settings: Settings) -> anyhow::Result<()> {
    let keys = keys(&settings.cluster)?;
    let mut config = config(&settings, keys.clone())?;
    let amqp_options = settings.clients.amqp_options()?;
    let (amqp_tls, http_tls) = settings.tls.load()?.unzip();
    let mut bind = |protocol: &str, flag: &str, addresses: &[String], tls: Option<Tls>| {
        let mut listeners = Vec::new();
        for socket in listen::bind(flag, addresses)? {
            config.listeners.push((protocol.into(), socket.local_addr()?.to_string()));
            listeners.push(Listener { socket, tls: tls.clone() });
        }
        anyhow::Ok(listeners)
    };
    let mut amqp_listeners = bind("amqp", "--amqp-listen", &settings.amqp_listen, None)?;
    amqp_listeners.extend(bind("amqp/ssl", "--amqps-listen", &settings.tls.amqps_listen, amqp_tls)?);
    let mut http_listeners = bind("http", "--http-listen", &settings.http_listen, None)?;
    http_listeners.extend(bind("https", "--https-listen", &settings.tls.https_listen, http_tls)?);
    let cluster_listeners = bind("clustering", "--cluster-listen", settings.cluster.cluster_listen.as_slice(), None)?;
    announce(&config);

    let node = Node::new(config);
    let mut servers = JoinSet::new();
    servers.spawn(stop_on_signal(node.clone())?);
    let warren_amqp::Options { message_bytes_max, guest_from_anywhere, .. } = amqp_options;
    let http_options = warren_http::Options { message_bytes_max, guest_from_anywhere };
    servers.spawn(warren_http::serve(http_listeners, node.clone(), http_options));
    servers.spawn(warren_amqp::serve(amqp_listeners, node.clone(), amqp_options));
    for (listener, keys) in cluster_listeners.into_iter().zip(keys.iter().cycle()) {
        servers.spawn(serve_peers(listener.socket, keys.clone(), node.clone()));
    }

    node.run().await?;
    tracing::info!("stopped");
    Ok(())
}

fn announce(config: &Config) {
    let (version, data_dir) = (env!("CARGO_PKG_VERSION"), config.data_dir.display());
    tracing::info!("Warren {version} starts as node {}, with its data in {data_dir}", config.seat);
    let listeners: Vec<_> = config.listeners.iter().map(|(protocol, at)| format!("{protocol} on {at}")).collect();
    tracing::info!("listening for {}", listeners.join(", "));
}

fn stop_on_signal(node: Node) -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        node.stop();
    })
}

fn keys(cluster: &ClusterSettings) -> anyhow::Result<Option<Keys>> {
    if cluster.cluster_listen.is_none() {
        let is_alone = cluster.peers.is_none() && cluster.join.is_empty() && cluster.cluster_advertise.is_none();
        ensure!(is_alone, "--peers, --join and --cluster-advertise need --cluster-listen");
        return Ok(None);
    }
    let secret = cluster.cluster_secret.as_deref().context(
        "a cluster port needs WARREN_CLUSTER_SECRET: 32 bytes or more, the same on all nodes (`openssl rand -hex 32`)",
    )?;
    // A secret that comes from a file often ends with a newline on one node and not on another.
    Keys::derive(secret.trim()).map(Some).context("WARREN_CLUSTER_SECRET is too short")
}

fn config(settings: &Settings, keys: Option<Keys>) -> anyhow::Result<Config> {
    let cluster = &settings.cluster;
    let is_alone = cluster.peers.is_none() && cluster.join.is_empty();
    let seat = cluster.node_id.or(is_alone.then_some(1)).context("--peers and --join need --node-id")?;
    let (storage, mut config) = (&settings.storage, Config::single(&settings.data_dir));
    config.store.segment_bytes = storage.segment_size;
    Ok(Config {
        seat,
        address: advertised(cluster, seat),
        peers: cluster.peers.clone().unwrap_or_default(),
        join: cluster.join.clone(),
        bootstrap: bootstrap::changes(settings)?,
        limits: Limits { disk_free_bytes: storage.disk_free_limit, memory: storage.memory_limit },
        timing: Timing { election: Duration::from_millis(cluster.election_timeout_ms) },
        transport: Arc::new(Grpc::new(keys)),
        ..config
    })
}

fn advertised(cluster: &ClusterSettings, seat: u64) -> String {
    let listed = cluster.peers.as_ref().and_then(|peers| peers.get(&seat));
    let address = cluster.cluster_advertise.as_ref().or(listed).or(cluster.cluster_listen.as_ref());
    match address.and_then(|address| address.parse::<SocketAddr>().ok()) {
        Some(wildcard) if wildcard.ip().is_unspecified() => format!("{}:{}", hostname(), wildcard.port()),
        _ => address.cloned().unwrap_or_default(),
    }
}
