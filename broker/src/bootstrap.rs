//! What a new cluster starts with.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use warren_cluster::Config;
use warren_state::{Admin, Change, State};

use crate::settings::Settings;

/// The longest name that the state machine takes.
const USER_BYTES_MAX: usize = 255;

pub fn changes(settings: &Settings) -> anyhow::Result<Admin> {
    let administrator = match (&settings.default_user, &settings.default_pass) {
        (None, None) => None,
        (Some(user), _) if user.len() > USER_BYTES_MAX => bail!("--default-user is over {USER_BYTES_MAX} bytes long"),
        (Some(user), Some(password)) => Some(Config::first_user(user, password)),
        _ => bail!("--default-user and --default-pass go together"),
    };
    match &settings.definitions {
        None => Ok(administrator.unwrap_or_else(guest)),
        Some(file) => {
            with_definitions(file, administrator).with_context(|| format!("in {} (--definitions)", file.display()))
        }
    }
}

fn guest() -> Admin {
    Config::first_user("guest", "guest")
}

/// A file that has users means no guest. A named administrator keeps its password, whatever the file says.
fn with_definitions(file: &Path, administrator: Option<Admin>) -> anyhow::Result<Admin> {
    let import = warren_http::read_definitions(&std::fs::read(file)?, None).map_err(|why| anyhow!(why))?;
    let is_user = |change: &&Change| matches!(change, Change::PutUser { .. });
    let has_users = import.changes.0.iter().any(|change| is_user(&change));
    let Admin(first) = administrator.or((!has_users).then(guest)).unwrap_or_default();
    let again: Vec<_> = first.iter().filter(is_user).cloned().collect();
    let changes = Admin([first, import.changes.0, again].concat());
    State::rehearse(changes.clone()).map_err(|error| anyhow!(error.reason))?;
    import.skipped.iter().for_each(|item| tracing::warn!("the definitions skip {item}"));
    Ok(changes)
}
