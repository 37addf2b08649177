//! The settings of `warren serve`. Each field is at once a flag, a `WARREN_*` variable and a key of the TOML file.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use warren_cluster::MemoryLimit;

use crate::clients::{ClientSettings, TlsSettings};

#[derive(Args)]
pub struct Settings {
    /// A TOML file of settings, named like these flags; flags and variables override it
    #[arg(long, env = "WARREN_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Where this node keeps its data
    #[arg(long, env = "WARREN_DATA_DIR", value_name = "DIR", default_value = "warren-data")]
    pub data_dir: PathBuf,

    /// Where AMQP clients connect; separate several addresses with commas
    #[arg(long, env = "WARREN_AMQP_LISTEN", value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    #[arg(default_value = "127.0.0.1:5672,[::1]:5672")]
    pub amqp_listen: Vec<String>,

    /// Where the management API, the web UI, metrics and health checks are served
    #[arg(long, env = "WARREN_HTTP_LISTEN", value_name = "ADDR", value_delimiter = ',', value_parser = address)]
    #[arg(default_value = "127.0.0.1:15672,[::1]:15672")]
    pub http_listen: Vec<String>,

    /// The administrator that a new cluster starts with, in place of guest
    #[arg(long, env = "WARREN_DEFAULT_USER", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub default_user: Option<String>,

    /// That administrator's password
    #[arg(long, env = "WARREN_DEFAULT_PASS", value_name = "PASSWORD", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub default_pass: Option<String>,

    /// Definitions that a new cluster starts with, as Warren or RabbitMQ exports them
    #[arg(long, env = "WARREN_DEFINITIONS", value_name = "FILE")]
    pub definitions: Option<PathBuf>,

    /// Threads that serve clients and peers [default: half of the cores]
    #[arg(long, env = "WARREN_WORKERS", value_name = "N")]
    pub workers: Option<NonZeroUsize>,

    /// How log lines are written to standard error
    #[arg(long, env = "WARREN_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// error, warn, info or debug; debug includes what Raft does
    #[arg(long, env = "WARREN_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,

    #[command(flatten, next_help_heading = "Clients")]
    pub clients: ClientSettings,

    #[command(flatten, next_help_heading = "TLS")]
    pub tls: TlsSettings,

    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterSettings,

    #[command(flatten, next_help_heading = "Storage")]
    pub storage: StorageSettings,
}

#[derive(Args)]
pub struct StorageSettings {
    /// Publishers are blocked while less disk space is free; 0 for never [default: 256MiB, or a quarter of the disk]
    #[arg(long, env = "WARREN_DISK_FREE_LIMIT", value_name = "SIZE", value_parser = size)]
    pub disk_free_limit: Option<u64>,

    /// Publishers are blocked while the node uses more: a size, or a share of the machine's or container's memory
    #[arg(long, env = "WARREN_MEMORY_LIMIT", value_name = "SIZE", default_value = "60%", value_parser = memory_limit)]
    pub memory_limit: MemoryLimit,

    /// The size of the log's files, from 64KiB to 1GiB
    #[arg(long, env = "WARREN_SEGMENT_SIZE", value_name = "SIZE", default_value = "32MiB", value_parser = segment_size)]
    pub segment_size: u64,
}

#[derive(Args)]
pub struct ClusterSettings {
    /// Where the other nodes connect; without it, no cluster port is open
    #[arg(long, env = "WARREN_CLUSTER_LISTEN", value_name = "ADDR", value_parser = address)]
    pub cluster_listen: Option<String>,

    /// This node's number, or `hostname` for the number that ends its host name plus one [default: 1]
    #[arg(long, env = "WARREN_NODE_ID", value_name = "N", value_parser = node_id)]
    pub node_id: Option<u64>,

    /// The nodes that found the cluster together; a node that is not among them joins them
    #[arg(long, env = "WARREN_PEERS", value_name = "N=HOST:PORT,...", value_parser = peers)]
    pub peers: Option<BTreeMap<u64, String>>,

    /// The cluster port of any member of a running cluster, which this node then joins
    #[arg(long, env = "WARREN_JOIN", value_name = "HOST:PORT", value_delimiter = ',', value_parser = address)]
    pub join: Vec<String>,

    /// The address at which the other nodes reach this one [default: its entry in --peers, or else
    /// --cluster-listen, with the host name in place of 0.0.0.0]
    #[arg(long, env = "WARREN_CLUSTER_ADVERTISE", value_name = "HOST:PORT", value_parser = address)]
    pub cluster_advertise: Option<String>,

    /// At least 32 bytes that all nodes share; prefer the variable, since other users can see flags
    #[arg(long, env = "WARREN_CLUSTER_SECRET", value_name = "SECRET", hide_env_values = true)]
    pub cluster_secret: Option<String>,

    /// How long a silent leader is waited for; raise it for slow disks or networks, on all nodes alike
    #[arg(long, env = "WARREN_ELECTION_TIMEOUT_MS", value_name = "MS", default_value_t = 800)]
    #[arg(value_parser = clap::value_parser!(u64).range(100..=60_000))]
    pub election_timeout_ms: u64,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Only the form is checked: a name need not resolve yet.
pub fn address(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_host = |host: &str| match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(bracketed) => bracketed.contains(':'),
        None => !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)),
    };
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        _ => Err(format!("{text:?} is not HOST:PORT, like 0.0.0.0:5672, [::1]:5672 or broker.example:5672")),
    }
}

/// Bytes, with or without a unit: `MB` counts in thousands and `MiB` in 1,024s.
pub fn size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let scale = |base: u64, units: [&str; 5]| Some(base.pow(units.iter().position(|u| *u == unit.trim())? as u32));
    let scale = scale(1000, ["b", "kb", "mb", "gb", "tb"]).or(scale(1024, ["", "kib", "mib", "gib", "tib"]));
    let bytes = scale.and_then(|scale| number.parse::<u64>().ok()?.checked_mul(scale));
    bytes.ok_or_else(|| format!("{text:?} is not a size like 65536, 500MB or 2GiB"))
}

fn memory_limit(text: &str) -> Result<MemoryLimit, String> {
    let Some(percent) = text.trim().strip_suffix('%') else { return size(text).map(MemoryLimit::Bytes) };
    let percent = percent.trim().parse().ok().filter(|percent| (1..=100).contains(percent));
    percent.map(MemoryLimit::Percent).ok_or_else(|| format!("{text:?} is not a share from 1% to 100%"))
}

fn segment_size(text: &str) -> Result<u64, String> {
    Some(size(text)?).filter(|bytes| (1 << 16..=1 << 30).contains(bytes)).ok_or("it must be from 64KiB to 1GiB".into())
}

pub fn node_id(text: &str) -> Result<u64, String> {
    if text == "hostname" { node_id_of_host(&hostname()) } else { node_number(text) }
}

fn node_number(text: &str) -> Result<u64, String> {
    let number = text.trim().parse::<u16>().ok().filter(|&number| number > 0);
    number.map(u64::from).ok_or_else(|| format!("{text:?} is not a node id, which is a number from 1 to 65535"))
}

/// A StatefulSet numbers its pods from 0, and nodes count from 1.
fn node_id_of_host(hostname: &str) -> Result<u64, String> {
    let name = hostname.split('.').next().unwrap_or_default();
    let ordinal = name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse::<u16>().ok());
    ordinal.map(|n| u64::from(n) + 1).ok_or_else(|| format!("the host name {hostname:?} does not end like warren-0"))
}

fn peers(text: &str) -> Result<BTreeMap<u64, String>, String> {
    let mut peers = BTreeMap::new();
    for peer in text.split(',') {
        let (id, at) = peer.split_once('=').ok_or_else(|| format!("{peer:?} is not N=HOST:PORT"))?;
        let (id, at) = (node_number(id)?, address(at)?);
        if peers.values().any(|other| *other == at) {
            return Err(format!("two nodes have the address {at}"));
        }
        if peers.insert(id, at).is_some() {
            return Err(format!("node {id} is listed twice"));
        }
    }
    Ok(peers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_takes_its_node_id_from_its_host_name() {
        assert_eq!(node_id_of_host("warren-0"), Ok(1));
        assert_eq!(node_id_of_host("my-warren-11.peers.team-2.svc"), Ok(12));
        assert!(node_id_of_host("laptop").unwrap_err().contains("laptop"));
    }

    #[test]
    fn a_list_of_peers_names_each_node_and_address_once() {
        assert_eq!(peers("1=a:1, 2=[::1]:2"), Ok([(1, "a:1".into()), (2, "[::1]:2".into())].into()));
        assert_eq!(peers("1=a:1,1=b:1"), Err("node 1 is listed twice".into()));
        assert_eq!(peers("1=a:1,2=a:1"), Err("two nodes have the address a:1".into()));
        for wrong in ["a:1", "0=a:1", "1=a", "1=::1:5", "1=a:70000", "1=http://a:1", ""] {
            assert!(peers(wrong).is_err(), "{wrong}");
        }
    }
}
