//! Acts for an HTTP client as an AMQP client would, so that the same rules and permissions hold for both.

use std::collections::VecDeque;

use warren_cluster::Session;
use warren_state::{
    ChannelId, Commands, ConnectionRequest, Event, Login, Message, PublishOptions, Reply, Request, Topology,
};

use crate::call::Call;
use crate::error::Result;

/// A connection with one channel, in the virtual host of the call's path. Dropping it returns what it holds.
pub struct Agent {
    pub session: Session,
    pub commands: Commands,
    pub channel: ChannelId,
    events: VecDeque<Event>,
}

impl Agent {
    pub async fn open(call: &Call) -> Result<Self> {
        let session = call.server.node.session()?;
        let channel = session.id().channel(1);
        let mut agent = Self { session, commands: Commands::new(), channel, events: VecDeque::new() };
        let (vhost, user) = (call.part("vhost").into(), call.user.name.clone());
        let login = Login { vhost, user, user_revision: call.user.revision, client: None };
        agent.commands.connection(channel.connection, &ConnectionRequest::Open(login.into()));
        agent.commands.request(channel, &Request::Open);
        agent.next().await?;
        Ok(agent)
    }

    /// Opens one for a single change, and says whether that created or deleted anything.
    pub async fn change(call: &Call, change: Topology) -> Result<bool> {
        let reply = Self::open(call).await?.ask(&Request::Topology(change)).await?;
        Ok(matches!(reply, Reply::Changed | Reply::Removed(_) | Reply::Queue { created: true, .. }))
    }

    pub async fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.commands.request(self.channel, request);
        self.reply().await
    }

    pub async fn reply(&mut self) -> Result<Reply> {
        loop {
            if let Event::Reply(reply) = self.next().await? {
                return Ok(reply);
            }
        }
    }

    /// Whether it was routed, and whether every queue took it.
    pub async fn publish(&mut self, message: &Message<'_>) -> Result<(bool, bool)> {
        self.commands.publish(self.channel, PublishOptions { mandatory: true, confirm: true }, message);
        let mut is_routed = true;
        loop {
            match self.next().await? {
                Event::Confirm { accepted, .. } => return Ok((is_routed, accepted)),
                _ => is_routed = false,
            }
        }
    }

    /// Waits until what it held is back in its queue.
    pub async fn close(mut self) -> Result<()> {
        self.commands.connection(self.channel.connection, &ConnectionRequest::Close { blameless: true });
        self.next().await.map(drop)
    }

    async fn next(&mut self) -> Result<Event> {
        self.session.submit(&mut self.commands);
        if self.events.is_empty() {
            let mut effects = Vec::new();
            self.session.effects(&mut effects).await?;
            self.events.extend(effects.into_iter().map(|effect| effect.event));
        }
        match self.events.pop_front().expect("effects come at least one at a time") {
            Event::Closed(error) => Err((*error).into()),
            event => Ok(event),
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.commands.connection(self.channel.connection, &ConnectionRequest::Close { blameless: true });
        self.session.submit(&mut self.commands);
    }
}
