//! Permissions and topic permissions.

use serde_json::{Value, json};
use warren_state::{Admin, Change, Grant, Name, Pattern, Permission, TopicPermission, Vhost};

use crate::call::{Answer, Call};
use crate::error::{Found, Refusal, Result};
use crate::fields::Fields;
use crate::listing;

/// Those that the path allows.
fn grants(call: &Call) -> Result<impl Iterator<Item = (&Vhost, &Name, &Grant)>> {
    let named = call.path.get("user").map(|name| call.state.user(name).found()).transpose()?;
    let all = call.vhosts().flat_map(|vhost| vhost.grants().map(move |(user, grant)| (vhost, user, grant)));
    Ok(all.filter(move |(_, user, _)| named.is_none_or(|named| named.name == **user)))
}

pub fn definitions(call: &Call) -> Result<Vec<Value>> {
    let describe = |(vhost, user, grant): (&Vhost, &Name, &Grant)| {
        let Permission { configure, write, read } = grant.permission.as_ref()?;
        Some(json!({"user": user, "vhost": vhost.name, "configure": configure, "write": write, "read": read}))
    };
    Ok(grants(call)?.filter_map(describe).collect())
}

pub fn topic_definitions(call: &Call) -> Result<Vec<Value>> {
    let topics = grants(call)?.flat_map(|(vhost, user, grant)| {
        grant.topic_permissions().map(move |(exchange, TopicPermission { write, read })| {
            json!({"user": user, "vhost": vhost.name, "exchange": exchange, "write": write, "read": read})
        })
    });
    Ok(topics.collect())
}

pub fn pattern(fields: Fields, key: &str) -> Result<Pattern, String> {
    Pattern::new(Fields::required(key, fields.text(key))?)
}

pub fn read(fields: Fields, vhost: Name, user: Name) -> Result<Change, String> {
    let [configure, write, read] = ["configure", "write", "read"].map(|key| pattern(fields, key));
    Ok(Change::Permission {
        vhost,
        user,
        permission: Some(Permission { configure: configure?, write: write?, read: read? }),
    })
}

pub fn read_topic(fields: Fields, vhost: Name, user: Name) -> Result<Change, String> {
    let permission = Some(TopicPermission { write: pattern(fields, "write")?, read: pattern(fields, "read")? });
    Ok(Change::TopicPermission { vhost, user, exchange: fields.name("exchange")?, permission })
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, definitions(call)?)
}

pub fn show(call: &Call) -> Answer {
    call.show(definitions(call)?.pop().found()?)
}

pub async fn put(call: Call) -> Answer {
    call.put(call.read(|body| read(body, call.part("vhost").into(), call.part("user").into()))?).await
}

pub async fn delete(call: Call) -> Answer {
    let (vhost, user) = (call.part("vhost").into(), call.part("user").into());
    call.delete(Change::Permission { vhost, user, permission: None }).await
}

pub fn list_topics(call: &Call) -> Answer {
    listing::list(call, topic_definitions(call)?)
}

pub fn show_topics(call: &Call) -> Answer {
    listing::list(call, Some(topic_definitions(call)?).filter(|topics| !topics.is_empty()).found()?)
}

pub async fn put_topic(call: Call) -> Answer {
    call.put(call.read(|body| read_topic(body, call.part("vhost").into(), call.part("user").into()))?).await
}

pub async fn delete_topics(call: Call) -> Answer {
    let (vhost, user) = (call.vhost()?, Name::from(call.part("user")));
    let granted = vhost.grant(&user).found()?.topic_permissions().map(|(exchange, _)| exchange.clone());
    let changes: Vec<_> = granted
        .filter(|exchange| call.path.get("exchange").is_none_or(|named| **named == **exchange))
        .map(|exchange| Change::TopicPermission {
            vhost: vhost.name.clone(),
            user: user.clone(),
            exchange,
            permission: None,
        })
        .collect();
    if changes.is_empty() { Err(Refusal::not_found()) } else { call.delete(Admin(changes)).await }
}
