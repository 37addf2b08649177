//! Merges the three sources of settings. Flags override variables, which override the file.
//!
//! The file's keys become further flags, so one parser checks every value, wherever it comes from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use toml::Value;

/// Parses the command line, and for a command that takes `--config`, checks the environment and reads that file.
pub fn parse(program: Command) -> anyhow::Result<ArgMatches> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let given = program.clone().get_matches_from(&arguments);
    let Some((name, matches)) = given.subcommand() else { return Ok(given) };
    let Ok(file) = matches.try_get_one::<PathBuf>("config") else { return Ok(given) };
    refuse_unknown_variables(&program)?;
    let Some(file) = file else { return Ok(given) };
    let command = program.find_subcommand(name).expect("it was just parsed");
    let context = || format!("in the configuration file {}", file.display());
    arguments.extend(flags_from_file(file, command, matches).with_context(context)?);
    program.clone().try_get_matches_from(arguments).map_err(first_line).with_context(context)
}

fn first_line(error: clap::Error) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
}

fn refuse_unknown_variables(program: &Command) -> anyhow::Result<()> {
    fn reads(command: &Command, variable: &OsString) -> bool {
        command.get_arguments().any(|flag| flag.get_env() == Some(variable))
            || command.get_subcommands().any(|command| reads(command, variable))
    }
    let mut ours = std::env::vars_os().map(|(name, _)| name).filter(|n| n.as_encoded_bytes().starts_with(b"WARREN_"));
    match ours.find(|name| !reads(program, name)) {
        Some(name) => bail!("unknown setting {} in the environment; `warren serve --help` lists them", name.display()),
        None => Ok(()),
    }
}

fn flags_from_file(file: &Path, command: &Command, given: &ArgMatches) -> anyhow::Result<Vec<OsString>> {
    let bytes = std::fs::read(file)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "this is not UTF-8 text; save it as UTF-8");
    // The parser's own message quotes the line, which may hold a secret.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })?;
    let mut flags = Vec::new();
    for (key, value) in &table {
        let long = key.replace('_', "-");
        let flag = command.get_arguments().find(|flag| flag.get_long() == Some(&long) && long != "config");
        let flag = flag.with_context(|| format!("unknown setting {key:?}; `warren serve --help` lists them"))?;
        // As a number, a secret such as 1_000 or 0x1f would become other text.
        ensure!(value.is_str() || !flag.is_hide_env_values_set(), "{key} must be in quotes");
        let value =
            flag_value(value).with_context(|| format!("{key} must be text, a whole number or a list of them"))?;
        if !is_given(flag, given) {
            flags.extend(spell(flag, &long, &value)?);
        }
    }
    Ok(flags)
}

fn is_given(flag: &Arg, given: &ArgMatches) -> bool {
    matches!(given.value_source(flag.get_id().as_str()), Some(ValueSource::CommandLine | ValueSource::EnvVariable))
}

fn spell(flag: &Arg, long: &str, value: &str) -> anyhow::Result<Option<OsString>> {
    Ok(match value {
        _ if flag.get_action().takes_values() => Some(format!("--{long}={value}").into()),
        "true" => Some(format!("--{long}").into()),
        "false" => None,
        _ => bail!("{long} must be true or false"),
    })
}

fn flag_value(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        Value::Array(items) => Some(items.iter().map(flag_value).collect::<Option<Vec<_>>>()?.join(",")),
        Value::Float(_) | Value::Datetime(_) | Value::Table(_) => None,
    }
}
