//! The source's definitions, and what of them is passed on.

use std::collections::HashSet;
use std::fmt;

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Queue {
    pub vhost: String,
    pub name: String,
    #[serde(default)]
    pub auto_delete: bool,
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {:?} in {:?}", self.name, self.vhost)
    }
}

/// An export of a whole broker. What is not looked at here goes to the target untouched.
pub struct Definitions(pub Value);

impl Definitions {
    pub fn count(&self, kind: &str) -> usize {
        self.items(kind).len()
    }

    pub fn has_vhost(&self, name: &str) -> bool {
        self.items("vhosts").iter().any(|vhost| vhost["name"] == name)
    }

    /// Drops all other virtual hosts, and the users who may enter none of these.
    pub fn keep_vhosts(&mut self, names: &[String]) {
        let is_kept = |vhost: &Value| names.iter().any(|name| vhost == name);
        self.retain("vhosts", |vhost| is_kept(&vhost["name"]));
        for kind in ["permissions", "topic_permissions", "parameters", "policies", "queues", "exchanges", "bindings"] {
            self.retain(kind, |item| is_kept(&item["vhost"]));
        }
        let users: HashSet<_> = self.items("permissions").iter().map(|granted| granted["user"].clone()).collect();
        self.retain("users", |user| users.contains(&user["name"]));
        self.retain("topic_permissions", |granted| users.contains(&granted["user"]));
    }

    /// Leaves out a user's password and tags, but not its permissions. Tells whether there was such a user.
    pub fn leave_out_user(&mut self, name: &str) -> bool {
        let before = self.count("users");
        self.retain("users", |user| user["name"] != name);
        self.count("users") < before
    }

    /// Gives the user every permission in each virtual host, which moving messages into it takes.
    pub fn admit(&mut self, user: &str) {
        self.retain("permissions", |granted| granted["user"] != user);
        let grant = |vhost: &Value| json!({"user": user, "vhost": vhost["name"], "configure": ".*", "write": ".*", "read": ".*"});
        let others = self.items("permissions").iter().cloned();
        self.0["permissions"] = others.chain(self.items("vhosts").iter().map(grant)).collect();
    }

    /// The queues whose messages can be moved: reading a stream takes nothing out of it, and Warren has none.
    pub fn queues(&self) -> anyhow::Result<Vec<Queue>> {
        let is_stream = |queue: &Value| queue["type"] == "stream" || queue["arguments"]["x-queue-type"] == "stream";
        let is_temporary = |queue: &Value| queue["name"].as_str().is_some_and(|name| name.starts_with("amq."));
        let queues = self
            .items("queues")
            .iter()
            .filter(|queue| !is_stream(queue) && !is_temporary(queue))
            .map(Queue::deserialize);
        let mut queues = queues.collect::<Result<Vec<_>, _>>().context("the source's definitions hold a bad queue")?;
        queues.sort();
        Ok(queues)
    }

    fn items(&self, kind: &str) -> &[Value] {
        self.0[kind].as_array().map_or(&[], Vec::as_slice)
    }

    fn retain(&mut self, kind: &str, is_kept: impl Fn(&Value) -> bool) {
        if let Some(Value::Array(items)) = self.0.get_mut(kind) {
            items.retain(is_kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_virtual_host_brings_its_own_users_and_queues_and_no_stream() {
        let mut definitions = Definitions(json!({
            "users": [{"name": "shop"}, {"name": "mail"}],
            "vhosts": [{"name": "shop"}, {"name": "mail"}],
            "permissions": [{"user": "shop", "vhost": "shop"}, {"user": "mail", "vhost": "mail"}],
            "queues": [
                {"vhost": "shop", "name": "orders", "auto_delete": true},
                {"vhost": "shop", "name": "clicks", "arguments": {"x-queue-type": "stream"}},
                {"vhost": "mail", "name": "outbox"},
            ],
        }));
        definitions.keep_vhosts(&["shop".into()]);

        assert_eq!(definitions.items("users"), [json!({"name": "shop"})]);
        assert_eq!(definitions.items("vhosts"), [json!({"name": "shop"})]);
        let orders = Queue { vhost: "shop".into(), name: "orders".into(), auto_delete: true };
        assert_eq!(definitions.queues().unwrap(), [orders]);
    }
}
