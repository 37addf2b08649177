//! `warren peek`, `warren replay` and `warren publish`.

use std::io::Read;

use anyhow::ensure;
use base64::prelude::*;
use clap::Args;
use serde_json::{Map, Value, json};

use crate::Api;
use crate::api::path;
use crate::output::{Output, cell, items, with_progress};
use crate::queues::Named;

const PAGE_MAX: usize = 1000;
const SHOWN_BYTES: usize = 2000;
const PROPERTIES: &str = "content_type content_encoding delivery_mode priority correlation_id reply_to expiration \
                          message_id timestamp type user_id app_id cluster_id";

#[derive(Args)]
pub struct Peek {
    #[command(flatten)]
    named: Named,
    /// How many messages to show
    #[arg(long, short = 'n', default_value_t = 10)]
    count: usize,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    named: Named,
    /// Messages, by the ids that `warren peek` shows
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<String>,
    /// Every message that is ready now
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
pub struct Publish {
    /// With the default exchange, the name of the queue
    routing_key: String,
    /// [default: standard input]
    body: Option<String>,
    #[arg(long, default_value = "", hide_default_value = true)]
    exchange: String,
    #[arg(long, env = "WARREN_VHOST", default_value = "/")]
    vhost: String,
    /// A header whose value is text; repeat for more
    #[arg(long, short = 'H', value_name = "NAME=VALUE", value_parser = pair)]
    header: Vec<(String, String)>,
    /// Such as priority=5, expiration=60000 or content_type=text/plain; repeat for more
    #[arg(long, short = 'P', value_name = "NAME=VALUE", value_parser = property)]
    property: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it must be NAME=VALUE")
}

/// The API ignores a property that it does not know, as RabbitMQ's does.
fn property(text: &str) -> Result<(String, String), String> {
    let (name, value) = pair(text)?;
    let is_known = PROPERTIES.split(' ').any(|known| known == name);
    if is_known { Ok((name, value)) } else { Err(format!("the properties are {PROPERTIES}")) }
}

pub fn peek(api: &Api, output: Output, Peek { named, count }: Peek) -> anyhow::Result<()> {
    let (mut messages, mut next) = (Vec::new(), Some(String::new()));
    let truncate = if output.is_json { String::new() } else { SHOWN_BYTES.to_string() };
    while let Some(after) = next.filter(|_| messages.len() < count) {
        let wanted = (count - messages.len()).min(PAGE_MAX);
        let page = api.get(&format!("{}/messages?count={wanted}&after={after}&truncate={truncate}", named.path()))?;
        messages.extend_from_slice(items(&page["items"]));
        next = page["next"].as_str().map(String::from);
    }
    let text = messages.iter().map(describe).collect::<Vec<_>>().join("\n\n");
    output.show(&messages.into(), || if text.is_empty() { "No messages are ready.".into() } else { text })
}

fn describe(message: &Value) -> String {
    let [id, bytes, encoding, payload] =
        ["id", "payload_bytes", "payload_encoding", "payload"].map(|key| cell(&message[key]));
    let (exchange, key) = (cell(&message["exchange"]), cell(&message["routing_key"]));
    let again = if message["redelivered"] == true { ", redelivered" } else { "" };
    let form = if encoding == "base64" { " as base64" } else { "" };
    let is_cut = message["payload_bytes"].as_u64() > Some(SHOWN_BYTES as u64);
    let part = if is_cut { format!(", the first {SHOWN_BYTES} shown") } else { String::new() };
    let properties = cell(&message["properties"]);
    format!(
        "{id}  exchange \"{exchange}\", key \"{key}\", {bytes} bytes{part}{form}{again}\n  {properties}\n  {payload}"
    )
}

pub fn replay(api: &Api, output: Output, Replay { named, ids, all }: Replay) -> anyhow::Result<()> {
    let choice = if all { json!({"all": true}) } else { json!({"ids": ids}) };
    let progress = || api.get(&named.path()).ok().map(|queue| format!("{} messages to go", queue["messages_ready"]));
    let answer = with_progress(progress, || api.send("POST", &format!("{}/messages/replay", named.path()), &choice))?;
    output.show(&answer, || match answer["left"].as_u64() {
        Some(0) => format!("Messages replayed: {}.", answer["taken"]),
        _ => format!(
            "Messages replayed: {}. Left, since they never died or their queue is gone: {}.",
            answer["taken"], answer["left"]
        ),
    })
}

pub fn publish(api: &Api, output: Output, publish: Publish) -> anyhow::Result<()> {
    let mut body = publish.body.clone().unwrap_or_default().into_bytes();
    if publish.body.is_none() {
        std::io::stdin().read_to_end(&mut body)?;
    }
    let object = |pairs: Vec<(String, String)>| {
        pairs.into_iter().map(|(name, value)| (name, value.into())).collect::<Map<_, _>>()
    };
    let mut properties = object(publish.property);
    properties.entry("delivery_mode").or_insert(2.into());
    if !publish.header.is_empty() {
        properties.insert("headers".into(), object(publish.header).into());
    }
    let (key, payload) = (&publish.routing_key, BASE64_STANDARD.encode(body));
    let message =
        json!({"routing_key": key, "properties": properties, "payload": payload, "payload_encoding": "base64"});
    let exchange = if publish.exchange.is_empty() { "amq.default" } else { &publish.exchange };
    let answer = api.send("POST", &path(&["exchanges", &publish.vhost, exchange, "publish"]), &message)?;
    ensure!(
        answer["routed"] == true,
        "no queue took the message: nothing is bound to {exchange:?} with the key {key:?}"
    );
    output.show(&answer, || "Published.".into())
}
