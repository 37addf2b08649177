//! Turns a file of definitions into one change, and names whatever it leaves out.

use std::collections::BTreeSet;

use serde_json::Value;
use warren_state::routing::Router;
use warren_state::{Admin, Change, Name, Policy, PolicyKind, Topology};

use crate::api::{bindings, exchanges, permissions, policies, queues, users, vhosts};
use crate::fields::Fields;
use crate::json;

type Read<T = ()> = Result<T, String>;
type Section = (&'static str, fn(&mut Reader, Fields) -> Read);

/// In the order in which they depend on each other.
const SECTIONS: [Section; 10] = [
    ("users", Reader::user),
    ("vhosts", Reader::vhost),
    ("permissions", Reader::permission),
    ("topic_permissions", Reader::topic_permission),
    ("global_parameters", Reader::global_parameter),
    ("parameters", Reader::parameter),
    ("policies", Reader::user_policy),
    ("exchanges", Reader::exchange),
    ("queues", Reader::queue),
    ("bindings", Reader::binding),
];

/// How many of the first sections concern the whole cluster.
const CLUSTER_SECTIONS: usize = 5;

/// Policy keys for what Warren does not have or does not need, by how they start.
const FOREIGN_KEYS: [&str; 7] =
    ["ha-", "federation-", "max-age", "stream-", "initial-cluster-size", "shards-per-node", "routing-key"];
/// Exchange types of RabbitMQ and its plugins that Warren lacks.
const FOREIGN_EXCHANGES: [&str; 7] = [
    "x-random",
    "x-local-random",
    "x-recent-history",
    "x-modulus-hash",
    "x-jms-topic",
    "x-federation-upstream",
    "x-message-deduplication",
];

#[derive(Debug)]
pub struct Import {
    pub changes: Admin,
    pub skipped: Vec<String>,
}

/// With `vhost`, the file's topology and policies go into that virtual host, whatever it says itself.
pub fn read_definitions(file: &[u8], vhost: Option<&str>) -> Read<Import> {
    let file = json::parse(file)?;
    let file = Fields::of(&file)?;
    if SECTIONS.iter().all(|(section, _)| file.get(section).is_none()) {
        return Err("these are no definitions: there is no list of users, vhosts, queues, exchanges or the like".into());
    }
    let mut reader = Reader { target: vhost.map(Name::from), ..Reader::default() };
    for (place, (section, read)) in SECTIONS.into_iter().enumerate() {
        let items = file.list(section)?;
        if vhost.is_some() && place < CLUSTER_SECTIONS && !items.is_empty() {
            reader.skipped.push(format!("{section}: an import into one virtual host leaves them alone"));
            continue;
        }
        for (number, item) in (1..).zip(items) {
            let name = item["name"].as_str().map(|name| format!(" ({name:?})")).unwrap_or_default();
            let outcome = Fields::of(item).and_then(|fields| read(&mut reader, fields));
            outcome.map_err(|why| format!("item {number} of {section}{name}: {why}"))?;
        }
    }
    let is_unknown = |(key, value): &(&String, &Value)| value.is_array() && SECTIONS.iter().all(|(it, _)| it != key);
    reader.skipped.extend(file.0.iter().filter(is_unknown).map(|(key, _)| format!("the unknown section {key:?}")));
    Ok(Import { changes: Admin(reader.changes), skipped: reader.skipped })
}

#[derive(Default)]
struct Reader {
    target: Option<Name>,
    changes: Vec<Change>,
    skipped: Vec<String>,
    /// The virtual host, whether it is an exchange, and the name. Bindings to these are skipped too.
    left_out: BTreeSet<(Name, bool, Name)>,
}

impl Reader {
    fn vhost_of(&self, fields: Fields) -> Read<Name> {
        let named = self.target.as_deref().map_or_else(|| fields.short_text("vhost"), |target| Ok(Some(target)))?;
        let missing = "'vhost' is missing; import one virtual host's file with --vhost, or at definitions/{vhost}";
        Ok(named.ok_or(missing)?.into())
    }

    fn add(&mut self, change: Change) -> Read {
        self.changes.push(change);
        Ok(())
    }

    fn skip(&mut self, what: String, vhost: &str, why: &str) -> Read {
        self.skipped.push(format!("{what} in vhost {vhost:?}: {why}"));
        Ok(())
    }

    fn user(&mut self, fields: Fields) -> Read {
        let name = fields.name("name")?;
        if fields.object("limits")?.is_some_and(|limits| !limits.0.is_empty()) {
            self.skipped.push(format!("the limits of user {name:?}: only virtual hosts have limits"));
        }
        self.add(users::read(fields, name)?)
    }

    fn vhost(&mut self, fields: Fields) -> Read {
        self.add(Change::Vhost { name: fields.name("name")?, info: Some(vhosts::read_info(fields, None)?) })
    }

    fn permission(&mut self, fields: Fields) -> Read {
        self.add(permissions::read(fields, fields.name("vhost")?, fields.name("user")?)?)
    }

    fn topic_permission(&mut self, fields: Fields) -> Read {
        self.add(permissions::read_topic(fields, fields.name("vhost")?, fields.name("user")?)?)
    }

    fn global_parameter(&mut self, fields: Fields) -> Read {
        let is_empty = fields.list("value").is_ok_and(<[Value]>::is_empty);
        match &*fields.name("name")? {
            "cluster_name" => self.changes.push(Change::ClusterName(fields.name("value")?)),
            // These describe the exporting cluster, and set nothing.
            "internal_cluster_id" | "imported_definition_hash" => {}
            "cluster_tags" if is_empty => {}
            name => self.skipped.push(format!("the global parameter {name:?}: Warren has no use for it")),
        }
        Ok(())
    }

    fn parameter(&mut self, fields: Fields) -> Read {
        let (vhost, name) = (self.vhost_of(fields)?, fields.name("name")?);
        match &*fields.name("component")? {
            "operator_policy" => {
                self.policy(Fields::required("value", fields.object("value"))?, vhost, PolicyKind::Operator, name)
            }
            "vhost-limits" => {
                let Some(limits) = fields.object("value")? else { return Ok(()) };
                limits.0.keys().try_for_each(|key| {
                    self.add(vhosts::limit_change(vhost.clone(), key, Fields::required(key, limits.integer(key))?)?)
                })
            }
            component => self.skip(format!("{component:?} {name:?}"), &vhost, "Warren has no such component"),
        }
    }

    fn user_policy(&mut self, fields: Fields) -> Read {
        self.policy(fields, self.vhost_of(fields)?, PolicyKind::User, fields.name("name")?)
    }

    fn policy(&mut self, fields: Fields, vhost: Name, kind: PolicyKind, name: Name) -> Read {
        if fields.text("apply-to")? == Some("streams") {
            return self.skip(format!("policy {name:?}"), &vhost, "Warren has no streams");
        }
        let policy = policies::read(fields)?;
        let is_foreign = |key: &[u8]| FOREIGN_KEYS.iter().any(|start| key.starts_with(start.as_bytes()));
        for (key, _) in policy.definition.view().iter().filter(|(key, _)| is_foreign(key)) {
            let what = format!("key {:?} of policy {name:?}", String::from_utf8_lossy(key));
            self.skip(what, &vhost, "Warren has no mirroring, federation, sharding or streams")?;
        }
        let definition = policy.definition.view().filtered(|key| !is_foreign(key));
        if definition.view().is_empty() && !policy.definition.view().is_empty() {
            return self.skip(format!("policy {name:?}"), &vhost, "none of its keys is left");
        }
        let policy = Policy { definition, ..policy };
        policy.check().map_err(|error| error.reason)?;
        self.add(Change::Policy { vhost, kind, name, policy: Some(policy) })
    }

    fn exchange(&mut self, fields: Fields) -> Read {
        let (vhost, declare) = (self.vhost_of(fields)?, exchanges::read(fields, fields.name("name")?)?);
        let is_reserved = declare.name.is_empty() || declare.name.starts_with("amq.rabbitmq.");
        if FOREIGN_EXCHANGES.contains(&&*declare.kind) || is_reserved {
            self.left_out.insert((vhost.clone(), true, declare.name.clone()));
            let why = if is_reserved {
                "it is RabbitMQ's own".into()
            } else {
                format!("Warren has no type {:?}", declare.kind)
            };
            return self.skip(format!("exchange {:?}", declare.name), &vhost, &why);
        }
        if &*declare.kind != "x-delayed-message" && Router::new(&declare.kind, declare.arguments.view()).is_none() {
            return Err(format!("unknown exchange type {:?}", declare.kind));
        }
        self.add(Change::Topology { vhost, change: Topology::DeclareExchange(declare) })
    }

    fn queue(&mut self, fields: Fields) -> Read {
        let (vhost, declare) = (self.vhost_of(fields)?, queues::read(fields, fields.name("name")?)?);
        let why = match declare.arguments.get("x-queue-type") == Some("stream".into()) {
            true => "Warren has no streams",
            false if declare.name.starts_with("amq.") => "the server named it for one client",
            false => return self.add(Change::Topology { vhost, change: Topology::DeclareQueue(declare) }),
        };
        self.left_out.insert((vhost.clone(), false, declare.name.clone()));
        self.skip(format!("queue {:?}", declare.name), &vhost, why)
    }

    fn binding(&mut self, fields: Fields) -> Read {
        let to_exchange = match &*fields.name("destination_type")? {
            "queue" => false,
            "exchange" => true,
            _ => return Err("'destination_type' must be queue or exchange".into()),
        };
        let vhost = self.vhost_of(fields)?;
        let binding = bindings::read(fields, fields.name("source")?, to_exchange, fields.name("destination")?)?;
        let is_left_out = |is_exchange, name: &Name| {
            self.left_out.contains(&(vhost.clone(), is_exchange, name.clone()))
                || (is_exchange && ["amq.rabbitmq.log", "amq.rabbitmq.event"].contains(&&**name))
        };
        if is_left_out(true, &binding.source) || is_left_out(to_exchange, &binding.destination) {
            let what = format!("the binding from {:?} to {:?}", binding.source, binding.destination);
            return self.skip(what, &vhost, "one of its ends is skipped");
        }
        self.add(Change::Topology { vhost, change: Topology::Bind(binding) })
    }
}
