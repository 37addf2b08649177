//! The `warren` program.

mod clients;
mod listen;
mod logging;
mod serve;
mod settings;
mod sources;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// The system's allocator gives large buffers back to the kernel so eagerly that it costs much of the throughput.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A clustered message broker for AMQP 0-9-1 clients
#[derive(Parser)]
#[command(name = "warren", version)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Box<settings::Settings>),
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    match Program::from_arg_matches(&sources::parse(Program::command())?)?.command {
        Command::Serve(settings) => serve::run(*settings)?,
    }
    Ok(ExitCode::SUCCESS)
}
