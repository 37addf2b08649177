//! The `warren` program.

mod bootstrap;
mod clients;
mod listen;
mod logging;
mod offline;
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
    #[command(flatten)]
    Remote(Box<warren_cli::Command>),
    /// Make a new cluster's first data directory from a backup
    Restore(offline::Restore),
    /// Copy what is intact in a damaged or last surviving node into a new cluster
    Salvage(offline::Salvage),
    /// Copy a running RabbitMQ's definitions, and move its messages here
    Migrate(Box<warren_migrate::Options>),
    /// Put a load on any AMQP 0-9-1 broker, and measure it
    Bench(Box<warren_bench::Options>),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> anyhow::Result<()> {
    match Program::from_arg_matches(&sources::parse(Program::command())?)?.command {
        Command::Serve(settings) => serve::run(*settings),
        Command::Remote(command) => command.run(),
        Command::Restore(options) => offline::restore(options),
        Command::Salvage(options) => offline::salvage(options),
        Command::Migrate(options) => warren_migrate::run(*options),
        Command::Bench(options) => warren_bench::run(*options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Program::command(), "warren", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
        }
    }
}
