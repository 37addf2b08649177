//! Commands that operate a running cluster through its HTTP API.

mod api;
mod cluster;
mod files;
mod messages;
mod output;
mod queues;
mod users;

use clap::{Args, Subcommand};

pub use self::api::{Api, Flags, Target};
pub use self::files::import_definitions;
pub use self::output::printable;

#[derive(Args)]
pub struct Remote<T: Args> {
    #[command(flatten)]
    arguments: T,

    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten, next_help_heading = "Connection")]
    target: Target,
}

#[derive(Args)]
pub struct Nothing {}

#[derive(Subcommand)]
pub enum Command {
    /// Show the cluster's nodes, its totals, and whatever needs attention
    Status(Remote<Nothing>),
    /// Exit with 0 if the node serves clients; needs no login
    Ready(Remote<Nothing>),
    /// List the cluster's members, or retire one
    Nodes(Remote<cluster::Nodes>),
    /// List queues
    Queues(Remote<queues::List>),
    /// Delete a queue's ready messages
    Purge(Remote<queues::Purge>),
    /// Show a queue's messages without taking them
    Peek(Remote<messages::Peek>),
    /// Send dead letters back to the queues in which they died
    Replay(Remote<messages::Replay>),
    /// Publish a message, and wait for its confirm
    Publish(Remote<messages::Publish>),
    /// List users, or change them
    Users(Remote<users::Users>),
    /// Export or import users, virtual hosts, policies, queues, exchanges and bindings
    Definitions(Remote<files::Definitions>),
    /// Write a consistent copy of the running cluster, messages included
    Backup(Remote<files::Backup>),
}

impl<T: Args> Remote<T> {
    fn run(self, command: impl FnOnce(&Api, output::Output, T) -> anyhow::Result<()>) -> anyhow::Result<()> {
        command(&Api::new(self.target)?, output::Output { is_json: self.json }, self.arguments)
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Status(remote) => remote.run(|api, output, _| cluster::status(api, output)),
            Self::Ready(remote) => remote.run(|api, _, _| api.check_ready()),
            Self::Nodes(remote) => remote.run(cluster::nodes),
            Self::Queues(remote) => remote.run(queues::list),
            Self::Purge(remote) => remote.run(queues::purge),
            Self::Peek(remote) => remote.run(messages::peek),
            Self::Replay(remote) => remote.run(messages::replay),
            Self::Publish(remote) => remote.run(messages::publish),
            Self::Users(remote) => remote.run(users::run),
            Self::Definitions(remote) => remote.run(files::definitions),
            Self::Backup(remote) => remote.run(files::backup),
        }
    }
}
