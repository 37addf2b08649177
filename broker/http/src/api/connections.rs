//! The connections and channels of all nodes. Only a monitor sees those of other users.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use serde_json::{Value, json};
use warren_state::{Admin, Change, Channel, ChannelId, Client, Connection, ConnectionId, Vhost};

use super::consumers;
use crate::access::Tag;
use crate::call::{Answer, Call};
use crate::error::{Found, Refusal};
use crate::json::{merged, of_table};
use crate::listing::{self, Row};
use crate::{node_name, rates};

#[derive(Clone)]
pub struct Open<'a> {
    vhost: &'a Vhost,
    id: ConnectionId,
    connection: &'a Connection,
    client: &'a Client,
    name: String,
}

impl<'a> Open<'a> {
    pub fn find(vhost: &'a Vhost, id: ConnectionId) -> Option<Self> {
        let connection = vhost.connection(id)?;
        let client = connection.client.as_ref()?;
        Some(Self { vhost, id, connection, client, name: client.name() })
    }

    fn summary(&self, call: &Call) -> Value {
        let peer = self.client.peer_address.parse::<SocketAddr>().ok();
        json!({
            "node": call.state.lease(self.id.lease).map(|lease| node_name(lease.seat)),
            "user": self.connection.user,
            "peer_host": peer.map(|peer| peer.ip()),
            "peer_port": peer.map(|peer| peer.port()),
        })
    }

    pub fn channel_summary(&self, call: &Call, number: u16) -> Value {
        merged(
            self.summary(call),
            json!({"name": self.channel_name(number), "number": number, "connection_name": self.name}),
        )
    }

    fn channel_name(&self, number: u16) -> String {
        format!("{} ({number})", self.name)
    }

    fn channels(self) -> impl Iterator<Item = OpenChannel<'a>> {
        let channels = self.vhost.channels_of(self.id);
        channels.map(move |(id, channel)| OpenChannel {
            name: self.channel_name(id.number),
            open: self.clone(),
            id,
            channel,
        })
    }
}

impl Row for Open<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn json(&self, call: &Call) -> Value {
        let (client, local) = (self.client, self.client.local_address.parse::<SocketAddr>().ok());
        let properties = of_table(client.properties.view());
        let details = json!({
            "name": self.name,
            "vhost": self.vhost.name,
            "type": "network",
            "protocol": "AMQP 0-9-1",
            "state": if call.state.alarms().any() { "blocking" } else { "running" },
            "host": local.map(|local| local.ip()),
            "port": local.map(|local| local.port()),
            "ssl": client.tls,
            "auth_mechanism": client.mechanism,
            "timeout": client.heartbeat_seconds,
            "frame_max": client.frame_max,
            "channel_max": client.channel_max,
            "channels": self.vhost.channels_of(self.id).count(),
            "connected_at": self.connection.opened,
            "user_provided_name": properties["connection_name"].as_str(),
            "client_properties": properties,
        });
        merged(self.summary(call), details)
    }
}

struct OpenChannel<'a> {
    open: Open<'a>,
    id: ChannelId,
    channel: &'a Channel,
    name: String,
}

impl Row for OpenChannel<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn json(&self, call: &Call) -> Value {
        let Self { open, id, channel, .. } = self;
        let before = call.past_of(open.vhost).map(|past| past.channels.of(*id)).unwrap_or_default();
        let details = json!({
            "vhost": open.vhost.name,
            "state": "running",
            "connection_details": merged(open.summary(call), json!({"name": open.name})),
            "confirm": channel.confirms,
            "transactional": channel.transactional,
            "prefetch_count": channel.prefetch,
            "global_prefetch_count": channel.global_prefetch,
            "consumer_count": channel.consumer_count(),
            "messages_unacknowledged": channel.unacked_count(),
            "acks_uncommitted": channel.uncommitted_count(),
            "message_stats": call.stats(rates::of_channel(channel), before),
        });
        merged(open.channel_summary(call, id.number), details)
    }
}

/// Those that the path allows, of the user's own or, with that tag, of anybody.
fn chosen(call: &Call, anybodys: Tag) -> impl Iterator<Item = Open<'_>> {
    let all = call.vhosts().flat_map(|vhost| vhost.connections().filter_map(move |(id, _)| Open::find(vhost, id)));
    all.filter(move |open| {
        let allows = |part, value: &str| call.path.get(part).is_none_or(|wanted| wanted == value);
        (open.connection.user == call.user.name || anybodys.is_held_by(&call.user))
            && allows("connection", &open.name)
            && allows("user", &open.connection.user)
    })
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, chosen(call, Tag::Monitoring))
}

pub fn show(call: &Call) -> Answer {
    call.show(chosen(call, Tag::Monitoring).next().found()?.json(call))
}

pub async fn close(call: Call) -> Answer {
    let reason =
        call.headers.get("x-reason").and_then(|reason| reason.to_str().ok()).unwrap_or("Closed via management plugin");
    let close = |open: Open| Change::CloseConnection { id: open.id, reason: reason.into() };
    let changes: Vec<_> = chosen(&call, Tag::Administrator).map(close).collect();
    if changes.is_empty() && call.path.contains_key("connection") {
        return Err(Refusal::not_found());
    }
    call.delete(Admin(changes)).await
}

pub fn channels(call: &Call) -> Answer {
    if call.path.contains_key("connection") {
        chosen(call, Tag::Monitoring).next().found()?;
    }
    listing::list(call, chosen(call, Tag::Monitoring).flat_map(Open::channels))
}

pub fn channel(call: &Call) -> Answer {
    let found =
        chosen(call, Tag::Monitoring).flat_map(Open::channels).find(|it| it.name == call.part("channel")).found()?;
    let (vhost, mut consumers) = (found.open.vhost, Vec::new());
    let queues: BTreeSet<_> = found.channel.consumers().map(|(queue, _)| queue).collect();
    for queue in queues.into_iter().filter_map(|queue| vhost.queue_by_id(queue)) {
        let own = queue.consumers().filter(|consumer| consumer.channel == found.id);
        consumers.extend(own.map(|consumer| consumers::describe(call, vhost, queue, consumer)));
    }
    call.show(merged(found.json(call), json!({"consumer_details": consumers})))
}
