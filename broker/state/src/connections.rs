//! Opening and closing connections.

use warren_wire::method::ConnectionOpen;
use warren_wire::{AmqpError, ReplyCode};

use crate::step::Step;
use crate::vhost::Blame;
use crate::{ConnectionId, ConnectionRequest, Event, Limit, Login, Reply, State, User, Vhost};

impl State {
    /// The user, if the login would be admitted however many other connections open meanwhile.
    pub fn would_admit(&self, login: &Login) -> Option<&User> {
        let (user, vhost) = self.check_login(login).ok()?;
        vhost.limit(Limit::MaxConnections).is_none().then_some(user)
    }

    fn check_login(&self, login: &Login) -> Result<(&User, &Vhost), AmqpError> {
        let Some(user) = self.user(&login.user).filter(|user| user.revision == login.user_revision) else {
            let reason = format!("Login was refused: user '{}' was deleted or has a new password", login.user);
            return Err(ReplyCode::AccessRefused.because(reason));
        };
        let Some(vhost) = self.vhost(&login.vhost) else {
            return Err(ReplyCode::NotAllowed.because(format!("vhost {} not found", login.vhost)));
        };
        let refuse = |detail: &str| {
            let reason = format!("access to vhost '{}' refused for user '{}'{detail}", vhost.name, user.name);
            Err(ReplyCode::NotAllowed.because(reason))
        };
        match vhost.limit(Limit::MaxConnections) {
            _ if vhost.permission(&user.name).is_none() => refuse(""),
            Some(max) if login.client.is_some() && vhost.counters.connection_churn.open() >= max => {
                refuse(&format!(": connection limit ({max}) is reached"))
            }
            _ => Ok((user, vhost)),
        }
    }

    pub(crate) fn run_connection(&mut self, step: &mut Step, id: ConnectionId, request: ConnectionRequest) {
        let result = match request {
            ConnectionRequest::Open(login) => self.open_connection(step, id, *login),
            ConnectionRequest::Close { blameless } => {
                if let Some(vhost) = self.connections.remove(&id) {
                    let blame = if blameless { Blame::None } else { Blame::Written };
                    self.in_vhost(step, &vhost, |vhost, step| vhost.close_connection(step, id, blame));
                }
                Ok(())
            }
        };
        match result {
            Ok(()) => step.reply(id.channel(0), Reply::Done),
            Err(error) => step.tell(id.channel(0), Event::Closed(Box::new(error.blaming(ConnectionOpen::ID)))),
        }
    }

    fn open_connection(&mut self, step: &mut Step, id: ConnectionId, login: Login) -> Result<(), AmqpError> {
        let name = self.check_login(&login)?.1.name.clone();
        if self.connections.contains_key(&id) {
            return Err(ReplyCode::CommandInvalid.because("second 'connection.open' seen"));
        }
        self.in_vhost(step, &name, |vhost, step| vhost.open_connection(step, id, login));
        self.connections.insert(id, name);
        Ok(())
    }

    /// Closes connections that did not ask for it, and tells them why if their node is there to hear.
    pub(crate) fn evict(&mut self, step: &mut Step, connections: &[ConnectionId], reason: Option<&str>) {
        let mut homes: Vec<_> = connections.iter().filter_map(|id| Some((self.connections.remove(id)?, *id))).collect();
        homes.sort();
        // All at once, so that what one of them held is not handed to the next.
        for group in homes.chunk_by(|a, b| a.0 == b.0) {
            self.in_vhost(step, &group[0].0, |vhost, step| {
                for (_, id) in group {
                    vhost.close_connection(step, *id, Blame::None);
                    if let Some(reason) = reason {
                        step.tell(id.channel(0), Event::Closed(Box::new(ReplyCode::ConnectionForced.because(reason))));
                    }
                }
            });
        }
    }
}
