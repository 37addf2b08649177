//! Consumers.

use serde_json::{Value, json};
use warren_state::{Consumer, Queue, Vhost};

use super::connections::Open;
use crate::call::{Answer, Call};
use crate::json::of_table;
use crate::listing::{self, Row};

pub fn describe(call: &Call, vhost: &Vhost, queue: &Queue, consumer: &Consumer) -> Value {
    let (open, active) = (Open::find(vhost, consumer.channel.connection), queue.is_active(consumer.id));
    json!({
        "consumer_tag": consumer.tag,
        "queue": {"name": queue.name, "vhost": vhost.name},
        "channel_details": open.map(|open| open.channel_summary(call, consumer.channel.number)),
        "ack_required": !consumer.no_ack,
        "exclusive": consumer.exclusive,
        "prefetch_count": consumer.prefetch,
        "messages_unacknowledged": consumer.unacked,
        "arguments": of_table(consumer.arguments.view()),
        "active": active,
        "activity_status": match (active, queue.settings.single_active_consumer) {
            (false, _) => "waiting",
            (true, true) => "single_active",
            (true, false) => "up",
        },
    })
}

pub fn of_queue(call: &Call, vhost: &Vhost, queue: &Queue) -> impl Iterator<Item = Value> {
    queue.consumers().map(|consumer| describe(call, vhost, queue, consumer))
}

impl Row for (&Vhost, &Queue, &Consumer) {
    fn name(&self) -> &str {
        &self.1.name
    }

    fn json(&self, call: &Call) -> Value {
        describe(call, self.0, self.1, self.2)
    }
}

pub fn list(call: &Call) -> Answer {
    let queues = call.vhosts().flat_map(|vhost| vhost.queues_by_name().map(move |queue| (vhost, queue)));
    listing::list(call, queues.flat_map(|(vhost, queue)| queue.consumers().map(move |it| (vhost, queue, it))))
}
