//! `warren users`.

use std::collections::HashMap;
use std::io::{IsTerminal, stdin};

use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::Api;
use crate::api::path;
use crate::output::{Column, Output, cell, items, table};

const COLUMNS: &[Column] = &[
    ("USER", |user| cell(&user["name"])),
    ("TAGS", |user| cell(&user["tags"])),
    ("VHOSTS", |user| cell(&user["vhosts"])),
];

#[derive(Args)]
pub struct Users {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Add a user or set its password, which is read from standard input
    Add {
        name: String,
        /// Of management, policymaker, monitoring and administrator, with commas
        #[arg(long)]
        tags: Option<String>,
    },
    /// Let a user into a virtual host; each pattern is a regular expression over names
    Grant {
        name: String,
        #[arg(long, env = "WARREN_VHOST", default_value = "/")]
        vhost: String,
        #[arg(long, default_value = ".*")]
        configure: String,
        #[arg(long, default_value = ".*")]
        write: String,
        #[arg(long, default_value = ".*")]
        read: String,
    },
    /// Take away a user's permissions in a virtual host
    Revoke {
        name: String,
        #[arg(long, env = "WARREN_VHOST", default_value = "/")]
        vhost: String,
    },
    /// Delete a user, and close its connections
    Delete { name: String },
}

pub fn run(api: &Api, output: Output, Users { action }: Users) -> anyhow::Result<()> {
    let (method, path, body, done) = match action {
        None => return list(api, output),
        Some(Action::Add { name, tags }) => {
            let done = format!("User {name:?} is saved. `warren users grant` lets it into a virtual host.");
            ("PUT", path(&["users", &name]), json!({"password": read_password()?, "tags": tags}), done)
        }
        Some(Action::Grant { name, vhost, configure, write, read }) => {
            let body = json!({"configure": configure, "write": write, "read": read});
            ("PUT", path(&["permissions", &vhost, &name]), body, format!("User {name:?} may enter {vhost:?}."))
        }
        Some(Action::Revoke { name, vhost }) => (
            "DELETE",
            path(&["permissions", &vhost, &name]),
            json!({}),
            format!("User {name:?} may not enter {vhost:?}."),
        ),
        Some(Action::Delete { name }) => {
            ("DELETE", path(&["users", &name]), json!({}), format!("User {name:?} is deleted."))
        }
    };
    api.send(method, &path, &body)?;
    output.show(&json!({"done": true}), || done)
}

fn read_password() -> anyhow::Result<String> {
    let line = if stdin().is_terminal() {
        rpassword::prompt_password("The new password: ")?
    } else {
        stdin().lines().next().transpose()?.unwrap_or_default()
    };
    ensure!(!line.is_empty(), "the password is empty; give it on standard input");
    Ok(line)
}

fn list(api: &Api, output: Output) -> anyhow::Result<()> {
    let (users, permissions) = (api.get("users")?, api.get("permissions")?);
    let mut vhosts = HashMap::<_, Vec<_>>::new();
    for permission in items(&permissions) {
        vhosts.entry(&permission["user"]).or_default().push(&permission["vhost"]);
    }
    let describe = |user: &Value| {
        let own = vhosts.get(&user["name"]).map_or(&[][..], Vec::as_slice);
        json!({"name": user["name"], "tags": user["tags"], "vhosts": own})
    };
    let users: Value = items(&users).iter().map(describe).collect();
    output.show(&users, || table(items(&users), COLUMNS))
}
