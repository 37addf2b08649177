//! Virtual hosts and their limits.

use serde_json::{Value, json};
use warren_state::{Admin, Change, Limit, Name, Permission, QueueKind, Vhost, VhostInfo};

use super::overview::{message_stats, queue_totals};
use crate::call::{Answer, Call, done};
use crate::error::Refusal;
use crate::fields::Fields;
use crate::json::merged;
use crate::listing::{self, Row};

pub fn definition(vhost: &Vhost) -> Value {
    let VhostInfo { description, tags, default_queue_type } = &vhost.info;
    let metadata = json!({"description": description, "tags": tags, "default_queue_type": default_queue_type.name()});
    merged(json!({"name": vhost.name, "metadata": metadata}), metadata)
}

/// What the fields leave out stays as in `old`.
pub fn read_info(fields: Fields, old: Option<&Vhost>) -> Result<VhostInfo, String> {
    let mut info = old.map(|vhost| vhost.info.clone()).unwrap_or_default();
    for fields in fields.object("metadata")?.into_iter().chain([fields]) {
        info.description = fields.text("description")?.map_or(info.description, String::from);
        info.tags = fields.names("tags")?.unwrap_or(info.tags);
        if let Some(kind) = fields.text("default_queue_type")?.filter(|kind| !["", "undefined"].contains(kind)) {
            let known = QueueKind::from_name(kind);
            info.default_queue_type =
                known.ok_or(format!("'default_queue_type' is {kind:?}, not classic or quorum"))?;
        }
    }
    Ok(info)
}

impl Row for &Vhost {
    fn name(&self) -> &str {
        &self.name
    }

    fn json(&self, call: &Call) -> Value {
        let stats = json!({"tracing": false, "message_stats": message_stats(call, &[self])});
        merged(merged(definition(self), stats), queue_totals(call, &[self]))
    }
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, call.vhosts())
}

pub fn show(call: &Call) -> Answer {
    call.show(call.vhost()?.json(call))
}

/// Whoever creates one gets every permission in it.
pub async fn put(call: Call) -> Answer {
    let (name, old) = (Name::from(call.part("vhost")), call.vhost().ok());
    let mut changes = vec![Change::Vhost { name: name.clone(), info: Some(call.read(|body| read_info(body, old))?) }];
    if old.is_none() {
        let (user, permission) = (call.user.name.clone(), Some(Permission::everything()));
        changes.push(Change::Permission { vhost: name, user, permission });
    }
    call.put(Admin(changes)).await
}

pub async fn delete(call: Call) -> Answer {
    call.delete(Change::Vhost { name: call.part("vhost").into(), info: None }).await
}

pub fn limits_of(vhost: &Vhost) -> Option<Value> {
    let limits: Vec<_> = Limit::ALL.into_iter().filter_map(|limit| Some((limit.name(), vhost.limit(limit)?))).collect();
    (!limits.is_empty()).then(|| limits.into_iter().collect())
}

pub fn limits(call: &Call) -> Answer {
    listing::list(
        call,
        call.vhosts().filter_map(|vhost| Some(json!({"vhost": vhost.name, "value": limits_of(vhost)?}))),
    )
}

/// A negative value lifts the limit.
pub fn limit_change(vhost: Name, name: &str, value: i64) -> Result<Change, String> {
    let limit = Limit::ALL.into_iter().find(|limit| limit.name() == name);
    let limit = limit.ok_or_else(|| format!("{name:?} is not a limit; there are max-connections and max-queues"))?;
    Ok(Change::Limit { vhost, limit, value: value.try_into().ok() })
}

async fn set_limit(call: &Call, value: i64) -> Answer {
    let change = limit_change(call.part("vhost").into(), call.part("limit"), value).map_err(Refusal::bad)?;
    call.administer(change).await.map(|_| done())
}

pub async fn put_limit(call: Call) -> Answer {
    set_limit(&call, call.read(|body| Fields::required("value", body.integer("value")))?).await
}

pub async fn delete_limit(call: Call) -> Answer {
    set_limit(&call, -1).await
}
