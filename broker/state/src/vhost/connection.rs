//! Connections and channels coming and going.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::AmqpError;

use super::{Channel, Vhost};
use crate::step::Step;
use crate::{ChannelId, Client, ConnectionId, Event, Login, Name, QueueId, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub user: Name,
    /// `None` for the connection behind one HTTP request.
    pub client: Option<Client>,
    pub opened: Time,
}

/// Which of a closing channel's unacked messages count as failed deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    None,
    /// Those that the node has reported as written.
    Written,
    /// The node had no chance to report.
    All,
}

impl Vhost {
    pub fn connection(&self, id: ConnectionId) -> Option<&Connection> {
        self.connections.get(&id).map(Arc::as_ref)
    }

    pub fn connections(&self) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        self.connections.iter().map(|(id, connection)| (*id, connection.as_ref()))
    }

    pub fn channel(&self, id: ChannelId) -> Option<&Channel> {
        self.channels.get(&id).map(Arc::as_ref)
    }

    pub fn channels_of(&self, connection: ConnectionId) -> impl Iterator<Item = (ChannelId, &Channel)> {
        let channels = self.channels.range(connection.channel(0)..=connection.channel(u16::MAX));
        channels.map(|(id, channel)| (*id, channel.as_ref()))
    }

    pub(crate) fn open_connection(&mut self, step: &Step, id: ConnectionId, login: Login) {
        self.connections.insert(id, Arc::new(Connection { user: login.user, client: login.client, opened: step.now }));
        self.counters.connection_churn.opened += u64::from(self.is_listed(id));
    }

    pub(crate) fn close_connection(&mut self, step: &mut Step, id: ConnectionId, blame: Blame) {
        for channel in self.channels_of(id).map(|(channel, _)| channel).collect::<Vec<_>>() {
            self.close_channel(step, channel, blame);
        }
        let owned = self.owned.range((id, QueueId(0))..=(id, QueueId(u64::MAX)));
        for queue in owned.map(|(_, queue)| *queue).collect::<Vec<_>>() {
            self.remove_queue(step, queue);
        }
        self.counters.connection_churn.closed += u64::from(self.is_listed(id));
        self.connections.remove(&id);
    }

    fn is_listed(&self, id: ConnectionId) -> bool {
        self.connection(id).is_some_and(|connection| connection.client.is_some())
    }

    pub(super) fn open_channel(&mut self, id: ChannelId) {
        if !self.channels.contains_key(&id) {
            self.channels.insert(id, Arc::default());
            self.counters.channel_churn.opened += u64::from(self.is_listed(id.connection));
        }
    }

    pub(super) fn fail_channel(&mut self, step: &mut Step, id: ChannelId, error: AmqpError, blame: Blame) {
        self.close_channel(step, id, blame);
        step.tell(id, Event::Closed(Box::new(error)));
    }

    pub(super) fn close_channel(&mut self, step: &mut Step, id: ChannelId, blame: Blame) {
        let Some(mut channel) = self.channels.remove(&id).map(Arc::unwrap_or_clone) else { return };
        self.counters.channel_churn.closed += u64::from(self.is_listed(id.connection));
        self.timers.disarm(channel.timer, id);
        channel.roll_back();
        let blamed_up_to = match blame {
            Blame::None => 0,
            Blame::Written => channel.written,
            Blame::All => u64::MAX,
        };
        let sources: Vec<_> = channel.consumers().map(|(queue, _)| queue).collect();
        self.abandon(step, channel.unacked, blamed_up_to, &sources);
        self.abandon(step, channel.unwritten, 0, &sources);
        for (queue, consumer) in channel.consumers.into_values() {
            self.remove_consumer(step, queue, consumer);
        }
    }
}
