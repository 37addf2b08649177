//! Changes that operators make. Whoever submits one has checked that the operator may.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, ReplyCode};

use crate::step::Step;
use crate::vhost::Caller;
use crate::{
    ConnectionId, Limit, Name, Password, Permission, Policy, PolicyKind, Reply, State, TopicPermission, Topology, User,
    Vhost, VhostInfo,
};

/// Any name must fit an AMQP short string.
const NAME_BYTES_MAX: usize = 255;

/// Applied whole or not at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Admin(pub Vec<Change>);

/// Where a value is optional, `None` deletes. Deleting what is not there is refused with 404.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Vhost {
        name: Name,
        info: Option<VhostInfo>,
    },
    /// An absent password or tags are left as they are. A new user without a password cannot log in with one.
    PutUser {
        name: Name,
        password: Option<Password>,
        tags: Option<Vec<Name>>,
    },
    DeleteUser(Name),
    Permission {
        vhost: Name,
        user: Name,
        permission: Option<Permission>,
    },
    TopicPermission {
        vhost: Name,
        user: Name,
        exchange: Name,
        permission: Option<TopicPermission>,
    },
    Limit {
        vhost: Name,
        limit: Limit,
        value: Option<u64>,
    },
    Policy {
        vhost: Name,
        kind: PolicyKind,
        name: Name,
        policy: Option<Policy>,
    },
    /// With no check of permissions, as when importing definitions.
    Topology {
        vhost: Name,
        change: Topology,
    },
    CloseConnection {
        id: ConnectionId,
        reason: String,
    },
    ClusterName(Name),
}

impl From<Change> for Admin {
    fn from(change: Change) -> Self {
        Self(vec![change])
    }
}

impl Admin {
    /// What a new cluster starts with: the virtual host `/` and an administrator with every right in it.
    pub fn first_user(name: &str, password: Password) -> Self {
        let (vhost, user) = (Name::from("/"), Name::from(name));
        let info = VhostInfo { description: "Default virtual host".into(), ..VhostInfo::default() };
        Self(vec![
            Change::Vhost { name: vhost.clone(), info: Some(info) },
            Change::PutUser { name: user.clone(), password: Some(password), tags: Some(vec!["administrator".into()]) },
            Change::Permission { vhost, user, permission: Some(Permission::everything()) },
        ])
    }
}

pub(crate) fn missing(kind: &str, name: &str) -> AmqpError {
    ReplyCode::NotFound.because(format!("no {kind} '{name}'"))
}

pub(crate) fn check_name(kind: &str, name: &str) -> Result<(), AmqpError> {
    if name.is_empty() || name.len() > NAME_BYTES_MAX {
        let reason = format!("a {kind} name must be 1 to {NAME_BYTES_MAX} bytes long, not {}", name.len());
        return Err(ReplyCode::PreconditionFailed.because(reason));
    }
    Ok(())
}

impl State {
    /// Finds out whether an empty state would take the change.
    pub fn rehearse(change: Admin) -> Result<(), AmqpError> {
        let mut outcome = Ok(());
        Self::default().offline(|state, step| outcome = state.administer(step, change).map(drop));
        outcome
    }

    /// Whether anything was created or deleted.
    pub(crate) fn administer(&mut self, step: &mut Step, Admin(changes): Admin) -> Result<bool, AmqpError> {
        let (before, told) = (self.clone(), step.effects.list.len());
        let result = changes.into_iter().try_fold(false, |changed, change| Ok(self.change(step, change)? | changed));
        if result.is_err() {
            *self = before;
            step.effects.list.truncate(told);
        }
        result
    }

    fn change(&mut self, step: &mut Step, change: Change) -> Result<bool, AmqpError> {
        match change {
            Change::Vhost { name, info: Some(info) } => self.put_vhost(step, name, info),
            Change::Vhost { name, info: None } => self.delete_vhost(step, &name),
            Change::PutUser { name, password, tags } => self.put_user(step, name, password, tags),
            Change::DeleteUser(name) => self.delete_user(step, &name),
            Change::Permission { user, .. } | Change::TopicPermission { user, .. } if self.user(&user).is_none() => {
                Err(missing("user", &user))
            }
            Change::Permission { vhost, user, permission } => {
                self.change_vhost(step, &vhost, |vhost, _| vhost.set_permission(user, permission))
            }
            Change::TopicPermission { vhost, user, exchange, permission } => {
                self.change_vhost(step, &vhost, |vhost, _| vhost.set_topic_permission(user, exchange, permission))
            }
            Change::Limit { vhost, limit, value } => {
                self.change_vhost(step, &vhost, |vhost, _| Ok(vhost.set_limit(limit, value)))
            }
            Change::Policy { vhost, kind, name, policy } => {
                self.change_vhost(step, &vhost, |vhost, step| vhost.set_policy(step, kind, name, policy))
            }
            Change::Topology { vhost, change } => self.change_vhost(step, &vhost, |vhost, step| {
                let reply = vhost.change_topology(step, &Caller::Trusted, change)?;
                Ok(matches!(reply, Reply::Changed | Reply::Removed(_) | Reply::Queue { created: true, .. }))
            }),
            Change::CloseConnection { id, reason } => {
                let open = self.connections.contains_key(&id);
                self.evict(step, &[id], Some(&reason));
                Ok(open)
            }
            Change::ClusterName(name) => {
                check_name("cluster", &name)?;
                Ok(self.cluster_name.replace(name).is_none())
            }
        }
    }

    fn change_vhost(
        &mut self,
        step: &mut Step,
        name: &str,
        change: impl FnOnce(&mut Vhost, &mut Step) -> Result<bool, AmqpError>,
    ) -> Result<bool, AmqpError> {
        self.in_vhost(step, name, change).unwrap_or_else(|| Err(missing("vhost", name)))
    }

    fn put_vhost(&mut self, step: &mut Step, name: Name, info: VhostInfo) -> Result<bool, AmqpError> {
        check_name("vhost", &name)?;
        let created = !self.vhosts.contains_key(&name);
        if created {
            self.vhosts.insert(name.clone(), Arc::new(Vhost::new(name.clone())));
        }
        self.in_vhost(step, &name, |vhost, _| vhost.info = info);
        Ok(created)
    }

    fn delete_vhost(&mut self, step: &mut Step, name: &Name) -> Result<bool, AmqpError> {
        let vhost = self.vhost(name).ok_or_else(|| missing("vhost", name))?;
        let connections: Vec<_> = vhost.connections().map(|(id, _)| id).collect();
        self.evict(step, &connections, Some(&format!("vhost '{name}' is deleted")));
        if let Some(vhost) = self.vhosts.remove(name) {
            self.deadlines.remove(&(vhost.next_deadline(), name.clone()));
        }
        self.parking.remove(name);
        Ok(true)
    }

    fn put_user(
        &mut self,
        step: &Step,
        name: Name,
        password: Option<Password>,
        tags: Option<Vec<Name>>,
    ) -> Result<bool, AmqpError> {
        check_name("user", &name)?;
        let created = !self.users.contains_key(&name);
        let new = || Arc::new(User { name: name.clone(), revision: step.index, ..User::default() });
        let user = Arc::make_mut(self.users.entry(name.clone()).or_insert_with(new));
        if let Some(password) = password.filter(|password| *password != user.password) {
            (user.password, user.revision) = (password, step.index);
        }
        if let Some(tags) = tags {
            user.tags = tags;
        }
        Ok(created)
    }

    fn delete_user(&mut self, step: &mut Step, name: &Name) -> Result<bool, AmqpError> {
        self.users.remove(name).ok_or_else(|| missing("user", name))?;
        let connections = self.vhosts().flat_map(Vhost::connections);
        let theirs: Vec<_> = connections.filter(|(_, open)| open.user == *name).map(|(id, _)| id).collect();
        self.evict(step, &theirs, Some(&format!("user '{name}' is deleted")));
        let granting = self.vhosts().filter(|vhost| vhost.grant(name).is_some());
        for vhost in granting.map(|vhost| vhost.name.clone()).collect::<Vec<_>>() {
            self.in_vhost(step, &vhost, |vhost, _| vhost.revoke(name));
        }
        Ok(true)
    }
}
