//! `warren definitions` and `warren backup`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::Api;
use crate::api::path;
use crate::output::{Output, bytes, cell, items, with_progress};

#[derive(Args)]
pub struct Definitions {
    #[command(subcommand)]
    action: Action,
    /// Only the queues, exchanges, bindings and policies of this virtual host
    #[arg(long, global = true)]
    vhost: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Write them as JSON that RabbitMQ reads too
    Export {
        /// Where to write them; - is standard output
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Apply a file that Warren or RabbitMQ exported, whole or not at all
    Import { file: PathBuf },
}

#[derive(Args)]
pub struct Backup {
    /// Where to write it; - is standard output
    file: PathBuf,
}

/// Returns what was skipped.
pub fn import_definitions(api: &Api, vhost: Option<&str>, file: &[u8]) -> anyhow::Result<Vec<String>> {
    let answer = api.call("POST", &scope(vhost), if file.is_empty() { b" " } else { file })?;
    Ok(items(&answer["skipped"]).iter().map(cell).collect())
}

fn scope(vhost: Option<&str>) -> String {
    path(&["definitions"].into_iter().chain(vhost).collect::<Vec<_>>())
}

pub fn definitions(api: &Api, output: Output, Definitions { action, vhost }: Definitions) -> anyhow::Result<()> {
    match action {
        Action::Export { file } => {
            let definitions = api.get(&scope(vhost.as_deref()))?;
            save(output, &file, format!("{definitions:#}\n").as_bytes())
        }
        Action::Import { file } => {
            let content = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let skipped = import_definitions(api, vhost.as_deref(), &content);
            let skipped = skipped.with_context(|| format!("cannot import {}", file.display()))?;
            let lines: String = skipped.iter().map(|item| format!("Skipped {item}\n")).collect();
            output.show(&json!({"skipped": Value::from(skipped)}), || lines + "Imported.")
        }
    }
}

pub fn backup(api: &Api, output: Output, Backup { file }: Backup) -> anyhow::Result<()> {
    save(output, &file, api.open("GET", "backup", &[])?)
}

/// The file appears whole and synced or not at all, and only its owner can read it.
fn save(output: Output, file: &Path, mut content: impl Read) -> anyhow::Result<()> {
    if file == Path::new("-") {
        io::copy(&mut content, &mut io::stdout().lock()).context("the copy to standard output broke off")?;
        return Ok(io::stdout().flush()?);
    }
    let mut write = || {
        // The rename would put a plain file in the place of a device, a pipe or a link.
        let is_special = file.symlink_metadata().is_ok_and(|existing| !existing.is_file());
        ensure!(!is_special, "it is not a plain file; name one, or - for standard output");
        let directory = std::path::absolute(file)?.with_file_name("");
        let unfinished = NamedTempFile::new_in(&directory)?;
        let progress = || Some(format!("{} so far", bytes(unfinished.as_file().metadata().ok()?.len())));
        let size = with_progress(progress, || io::copy(&mut content, &mut unfinished.as_file()))?;
        unfinished.as_file().sync_all()?;
        unfinished.persist(file)?;
        File::open(directory)?.sync_all()?;
        anyhow::Ok(size)
    };
    let size = write().with_context(|| format!("cannot write {}", file.display()))?;
    output.show(&json!({"bytes": size}), || format!("Wrote {} to {}.", bytes(size), file.display()))
}
