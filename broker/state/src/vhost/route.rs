//! Following bindings from an exchange to the places where a message will be stored.

use std::collections::BTreeSet;

use warren_wire::Properties;

use super::{Exchange, Vhost};
use crate::message::delay_ms;
use crate::routing::Destination;
use crate::{Marks, Message};

impl Vhost {
    /// Fills `found` with queues, and with the delayed exchanges that hold the message first, each once. Returns how many
    /// further exchanges the message passed.
    #[inline]
    pub fn route(
        &self,
        start: &Exchange,
        message: &Message,
        properties: &Properties,
        found: &mut Vec<Destination>,
    ) -> usize {
        let with_copies;
        let keys = match message.marks {
            Marks { cc: false, bcc: false, .. } => std::slice::from_ref(&message.routing_key),
            _ => {
                with_copies = message.routing_keys(properties.headers.unwrap_or_default(), true);
                &with_copies
            }
        };
        found.clear();
        let (mut visited, mut pending) = (BTreeSet::new(), Vec::new());
        let mut next = Some(start);
        while let Some(exchange) = next {
            if exchange.delayed.is_some() && delay_ms(properties).is_some() {
                found.push(Destination::Exchange(exchange.id));
            } else {
                let before = found.len();
                self.route_once(exchange, keys, properties, found);
                let onward = found.extract_if(before.., |to| matches!(to, Destination::Exchange(_)));
                pending.extend(onward.filter_map(|to| match to {
                    Destination::Exchange(id) if id != start.id && visited.insert(id) => self.exchanges.get(id),
                    _ => None,
                }));
            }
            next = pending.pop();
        }
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        visited.len()
    }

    #[inline]
    fn route_once(&self, exchange: &Exchange, keys: &[&[u8]], properties: &Properties, found: &mut Vec<Destination>) {
        if exchange.name.is_empty() {
            let queues = keys.iter().filter_map(|key| self.queues.id_of(str::from_utf8(key).ok()?));
            return found.extend(queues.map(Destination::Queue));
        }
        let before = found.len();
        exchange.router.route(keys, properties, found);
        if found.len() == before {
            let alternate = exchange.alternate.as_ref().and_then(|name| self.exchanges.id_of(name));
            found.extend(alternate.map(Destination::Exchange));
        }
    }
}
