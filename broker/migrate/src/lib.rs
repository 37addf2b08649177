//! Moves definitions and queued messages from a running RabbitMQ into Warren.

mod definitions;
mod messages;
mod progress;
mod pump;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use warren_cli::{Api, Flags, Target, import_definitions, printable};
use warren_client::Address;

use self::definitions::Definitions;
use self::messages::Outcome;

#[derive(Args)]
pub struct Options {
    /// RabbitMQ's management API, with an administrator's login: http://user:password@rabbit:15672
    #[arg(long, env = "WARREN_MIGRATE_FROM", value_name = "URL", hide_env_values = true)]
    from: String,

    /// The authorities to trust if that is https, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    from_ca_file: Option<PathBuf>,

    /// RabbitMQ's AMQP address and login [default: the host and login of --from, on the port it reports]
    #[arg(long, value_name = "URL")]
    from_amqp: Option<String>,

    /// Warren's AMQP address and login [default: the host and login of --url, on the port it reports]
    #[arg(long, value_name = "URL")]
    to_amqp: Option<String>,

    /// Only this virtual host and its users; repeat for more
    #[arg(long = "vhost", value_name = "NAME")]
    vhosts: Vec<String>,

    /// Copy the definitions and leave the messages
    #[arg(long)]
    definitions_only: bool,

    #[command(flatten, next_help_heading = "Warren")]
    target: Target,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let flags = Flags { url: "--from", login: "the login in --from", ca_file: "--from-ca-file" };
    let (source, target) = (Api::foreign(options.from, options.from_ca_file, flags)?, Api::new(options.target)?);
    let mut definitions = Definitions(source.get("definitions").context("at the source")?);
    if let Some(missing) = options.vhosts.iter().find(|name| !definitions.has_vhost(name)) {
        bail!("the source has no virtual host {missing:?}");
    }
    if !options.vhosts.is_empty() {
        definitions.keep_vhosts(&options.vhosts);
    }
    let addresses =
        (address(&source, options.from_amqp, "--from-amqp")?, address(&target, options.to_amqp, "--to-amqp")?);
    ensure!((&addresses.0.host, addresses.0.port) != (&addresses.1.host, addresses.1.port), "the source is the target");
    copy_definitions(&mut definitions, &target, &addresses.1.user)?;
    if options.definitions_only {
        return Ok(());
    }
    let queues = definitions.queues()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    report(runtime.block_on(messages::move_all(addresses.0, addresses.1, &queues))?)
}

fn address(api: &Api, given: Option<String>, flag: &str) -> anyhow::Result<Address> {
    if let Some(url) = given {
        return url.parse().with_context(|| flag.to_owned());
    }
    let overview = api.get("overview")?;
    let protocol = if api.ca_file.is_some() { "amqp/ssl" } else { "amqp" };
    let mut listeners = overview["listeners"].as_array().into_iter().flatten();
    let own = listeners.find(|listener| listener["node"] == overview["node"] && listener["protocol"] == protocol);
    let port = own.and_then(|listener| listener["port"].as_u64()?.try_into().ok());
    Ok(Address {
        host: api.url.host_str().unwrap_or_default().trim_matches(['[', ']']).into(),
        port: port.with_context(|| format!("{} reports no port for {protocol}; give {flag}", api.url))?,
        user: api.user.clone(),
        password: api.password.clone(),
        virtual_host: "/".into(),
        ca_file: api.ca_file.clone(),
    })
}

fn copy_definitions(definitions: &mut Definitions, target: &Api, mover: &str) -> anyhow::Result<()> {
    // Its password at the source would lock this very command out.
    if definitions.leave_out_user(&target.user) {
        println!("User {:?} keeps the password and tags that it has in Warren.", target.user);
    }
    definitions.admit(mover);
    for item in import_definitions(target, None, definitions.0.to_string().as_bytes()).context("at the target")? {
        println!("Skipped {item}");
    }
    let counts = ["vhosts", "users", "exchanges", "queues", "bindings", "policies"]
        .map(|it| format!("{it}: {}", definitions.count(it)));
    println!("Copied the definitions ({}).", counts.join(", "));
    Ok(())
}

fn report(outcome: Outcome) -> anyhow::Result<()> {
    println!("Messages moved: {}.", outcome.moved);
    for (queue, error) in &outcome.failures {
        println!("Failed on {queue}: {}", printable(&format!("{error:#}")));
    }
    for (queue, depth) in outcome.depths.iter().filter(|(_, depth)| depth.ready > 0 || depth.consumers > 0) {
        println!("At the source, {queue} still has {} ready messages and {} consumers.", depth.ready, depth.consumers);
    }
    let is_complete =
        outcome.failures.is_empty() && outcome.depths.values().all(|depth| depth.ready == 0 && depth.consumers == 0);
    ensure!(is_complete, "messages may remain at the source; running the command again goes on with them");
    Ok(())
}
