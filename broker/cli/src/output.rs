//! Tables for people, JSON for scripts, and progress on standard error.

use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

/// A heading, which ends in a space if the column is aligned right, and how to get the cell from a row.
pub type Column = (&'static str, fn(&Value) -> String);

impl Output {
    pub fn show(self, json: &Value, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        let text = if self.is_json { format!("{json:#}") } else { text() };
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // The reader, such as `head`, has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}

/// Names and bodies come from clients, and must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    let is_safe = |c: char| !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_safe(c) { c.into() } else { c.escape_default().to_string() }).collect()
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => printable(text),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => printable(&other.to_string()),
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn table(rows: &[Value], columns: &[Column]) -> String {
    let headings = columns.iter().map(|(heading, _)| heading.trim().to_owned()).collect();
    let cells = rows.iter().map(|row| columns.iter().map(|(_, cell)| cell(row)).collect::<Vec<_>>());
    let lines: Vec<Vec<String>> = std::iter::once(headings).chain(cells).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let layout: Vec<_> =
        columns.iter().enumerate().map(|(n, (heading, _))| (width(n), heading.ends_with(' '))).collect();
    let pad = |(cell, &(width, is_right)): (&String, &(usize, bool))| {
        if is_right { format!("{cell:>width$}") } else { format!("{cell:<width$}") }
    };
    let line =
        |cells: &Vec<String>| cells.iter().zip(&layout).map(pad).collect::<Vec<_>>().join("  ").trim_end().to_owned();
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn bytes(count: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let unit = units.into_iter().find(|(size, _)| count as f64 >= *size);
    unit.map_or(format!("{count} B"), |(size, name)| format!("{:.1} {name}", count as f64 / size))
}

pub fn span(ms: &Value) -> String {
    let Some(seconds) = ms.as_u64().map(|ms| ms / 1000) else { return "-".into() };
    let unit = [(86_400, "d"), (3600, "h"), (60, "min")].into_iter().find(|(size, _)| seconds >= 2 * size);
    unit.map_or(format!("{seconds} s"), |(size, name)| format!("{} {name}", seconds / size))
}

/// Says once a second how `work` is getting on.
pub fn with_progress<R>(progress: impl Fn() -> Option<String> + Send, work: impl FnOnce() -> R) -> R {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                progress().inspect(|line| eprintln!("{line}"));
            }
        });
        let result = work();
        drop(running);
        result
    })
}
