//! `warren queues` and `warren purge`.

use clap::{Args, ValueEnum};
use serde_json::json;

use crate::Api;
use crate::api::{encoded, path};
use crate::output::{Column, Output, cell, items, span, table};

const COLUMNS: &[Column] = &[
    ("VHOST", |queue| cell(&queue["vhost"])),
    ("QUEUE", |queue| cell(&queue["name"])),
    ("READY ", |queue| cell(&queue["messages_ready"])),
    ("UNACKED ", |queue| cell(&queue["messages_unacknowledged"])),
    ("RETRYING ", |queue| cell(&queue["messages_retrying"])),
    ("CONSUMERS ", |queue| cell(&queue["consumers"])),
    ("IN/S ", |queue| cell(&queue["message_stats"]["publish_details"]["rate"])),
    ("OUT/S ", |queue| cell(&queue["message_stats"]["deliver_get_details"]["rate"])),
    ("OLDEST ", |queue| span(&queue["oldest_message_age_ms"])),
];

#[derive(Args)]
pub struct Named {
    pub queue: String,
    #[arg(long, env = "WARREN_VHOST", default_value = "/")]
    pub vhost: String,
}

impl Named {
    pub fn path(&self) -> String {
        path(&["queues", &self.vhost, &self.queue])
    }
}

#[derive(Args)]
pub struct List {
    /// Only queues whose names contain this
    filter: Option<String>,
    /// Only this virtual host
    #[arg(long, env = "WARREN_VHOST")]
    vhost: Option<String>,
    #[arg(long, default_value = "name")]
    sort: Order,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Name,
    Messages,
    Oldest,
    Consumers,
}

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    named: Named,
}

pub fn list(api: &Api, output: Output, List { filter, vhost, sort }: List) -> anyhow::Result<()> {
    let scope = vhost.map_or("queues".into(), |vhost| path(&["queues", &vhost]));
    let order = match sort {
        Order::Name => "",
        Order::Messages => "&sort=messages&sort_reverse=true",
        Order::Oldest => "&sort=oldest_message_age_ms&sort_reverse=true",
        Order::Consumers => "&sort=consumers&sort_reverse=true",
    };
    let queues = api.get(&format!("{scope}?name={}{order}", encoded(&filter.unwrap_or_default())))?;
    output
        .show(&queues, || if items(&queues).is_empty() { "No queues.".into() } else { table(items(&queues), COLUMNS) })
}

pub fn purge(api: &Api, output: Output, Purge { named }: Purge) -> anyhow::Result<()> {
    api.call("DELETE", &format!("{}/contents", named.path()), &[])?;
    output.show(&json!({"purged": named.queue}), || format!("Purged {:?}.", named.queue))
}
