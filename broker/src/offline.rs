//! `warren restore` and `warren salvage`, which make a data directory for a new cluster of one.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use warren_cluster::Config;
use warren_state::{SHELTER, State, Vhost};

use crate::settings::node_id;

#[derive(Args)]
pub struct Restore {
    /// What `warren backup` wrote; - is standard input
    file: PathBuf,
    /// An empty directory for the new node
    #[arg(long, env = "WARREN_DATA_DIR", value_name = "DIR", default_value = "warren-data")]
    data_dir: PathBuf,
    /// The new node's number
    #[arg(long, env = "WARREN_NODE_ID", value_name = "N", value_parser = node_id, default_value = "1")]
    node_id: u64,
}

#[derive(Args)]
pub struct Salvage {
    /// The stopped node's directory, which is only read
    #[arg(long, env = "WARREN_DATA_DIR", value_name = "DIR", default_value = "warren-data")]
    data_dir: PathBuf,
    /// An empty directory for the copy
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// The new node's number
    #[arg(long, env = "WARREN_NODE_ID", value_name = "N", value_parser = node_id, default_value = "1")]
    node_id: u64,
}

pub fn restore(Restore { file, data_dir, node_id }: Restore) -> anyhow::Result<()> {
    let config = Config { seat: node_id, ..Config::single(data_dir) };
    let restored = match file == Path::new("-") {
        true => warren_cluster::restore(&config, io::stdin().lock()),
        false => {
            File::open(&file).map_err(Into::into).and_then(|it| warren_cluster::restore(&config, BufReader::new(it)))
        }
    };
    describe(&config, &restored.with_context(|| format!("cannot restore {}", file.display()))?);
    Ok(())
}

pub fn salvage(Salvage { data_dir, to, node_id }: Salvage) -> anyhow::Result<()> {
    println!(
        "The copy is a new cluster with what this one node has. If there were others, what they confirmed without it \
         is lost, and so is whatever is damaged here. Messages that were consumed may come back."
    );
    let config = Config { seat: node_id, ..Config::single(to) };
    let found = warren_cluster::salvage(&data_dir, &config)?;
    let findings = [
        found
            .is_snapshot_lost
            .then(|| "The snapshot is lost, with its users, queues and bindings. Log in as guest.".into()),
        (found.damaged_entries > 0).then(|| format!("Damaged entries of the log: {}.", found.damaged_entries)),
        found.is_cut_short.then(|| "The end of the log is missing.".into()),
        (found.damaged_bodies > 0)
            .then(|| format!("Messages dropped since their bodies are damaged: {}.", found.damaged_bodies)),
        (found.sheltered > 0)
            .then(|| format!("Messages put into queue {SHELTER} of virtual host {SHELTER}: {}.", found.sheltered)),
    ];
    let findings: Vec<String> = findings.into_iter().flatten().collect();
    println!("{}", if findings.is_empty() { "No damage was found.".into() } else { findings.join("\n") });
    describe(&config, &found.state);
    Ok(())
}

fn describe(config: &Config, state: &State) {
    let (queues, messages) = (state.vhosts().map(Vhost::queue_count).sum::<usize>(), state.message_count());
    println!("Users: {}, queues: {queues}, messages: {messages}.", state.users().count());
    println!(
        "Start it with `warren serve --data-dir {} --node-id {}`. Other nodes join it with empty directories.",
        config.data_dir.display(),
        config.seat
    );
}
