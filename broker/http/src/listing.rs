//! Filters, sorts and pages a list. Only the rows that are sent become JSON.

use std::cmp::Ordering;

use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Map, Value};
use warren_state::Pattern;

use crate::call::{Answer, Call};
use crate::error::{Refusal, Result};

const PAGE_SIZE_DEFAULT: usize = 100;
const PAGE_SIZE_MAX: usize = 500;

pub trait Row {
    /// What the `name` filter looks at.
    fn name(&self) -> &str;

    fn json(&self, call: &Call) -> Value;

    /// A column that is worth sorting by without making the whole row.
    fn quick(&self, _call: &Call, _column: &str) -> Option<f64> {
        None
    }
}

impl Row for Value {
    fn name(&self) -> &str {
        self["name"].as_str().unwrap_or_default()
    }

    fn json(&self, _: &Call) -> Value {
        self.clone()
    }
}

enum Key {
    Number(f64),
    Text(String),
}

impl Key {
    fn of(row: &impl Row, call: &Call, column: &str) -> Self {
        row.quick(call, column).map(Self::Number).unwrap_or_else(|| {
            match column.split('.').fold(&row.json(call), |value, key| &value[key]) {
                Value::String(text) => Self::Text(text.clone()),
                Value::Bool(flag) => Self::Number(f64::from(*flag)),
                other => Self::Number(other.as_f64().unwrap_or(f64::NEG_INFINITY)),
            }
        })
    }

    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => own.total_cmp(other),
            (Self::Text(own), Self::Text(other)) => own.cmp(other),
            (Self::Number(_), Self::Text(_)) => Ordering::Less,
            (Self::Text(_), Self::Number(_)) => Ordering::Greater,
        }
    }
}

pub fn list<R: Row>(call: &Call, rows: impl IntoIterator<Item = R>) -> Answer {
    let mut rows: Vec<R> = rows.into_iter().collect();
    let total = rows.len();
    filter(call, &mut rows)?;
    let rows = sorted(call, rows)?;
    let text = match call.option::<usize>("page")? {
        None => array(call, &rows),
        Some(page) => {
            let size = call.option("page_size")?.unwrap_or(PAGE_SIZE_DEFAULT);
            if page == 0 || !(1..=PAGE_SIZE_MAX).contains(&size) {
                return Err(Refusal::bad(format!("page counts from 1, and page_size is from 1 to {PAGE_SIZE_MAX}")));
            }
            let (filtered, pages) = (rows.len(), rows.len().div_ceil(size));
            if page > pages.max(1) {
                return Err(Refusal::bad(format!("page_out_of_range: there are {pages} pages of {size}")));
            }
            let items = rows.chunks(size).nth(page - 1).unwrap_or_default();
            format!(
                r#"{{"total_count":{total},"filtered_count":{filtered},"item_count":{},"page":{page},"page_count":{pages},"page_size":{size},"items":{}}}"#,
                items.len(),
                array(call, items)
            )
        }
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], text).into_response())
}

fn filter(call: &Call, rows: &mut Vec<impl Row>) -> Result<()> {
    let Some(wanted) = call.option::<String>("name")? else { return Ok(()) };
    let pattern =
        if call.flag("use_regex")? { Pattern::new(&format!("(?i){wanted}")) } else { Pattern::containing(&wanted) };
    let pattern = pattern.map_err(Refusal::bad)?;
    rows.retain(|row| pattern.matches(row.name()));
    Ok(())
}

fn sorted<R: Row>(call: &Call, mut rows: Vec<R>) -> Result<Vec<R>> {
    match call.option::<String>("sort")?.as_deref() {
        None => {}
        Some("name") => rows.sort_by(|a, b| a.name().cmp(b.name())),
        Some(column) => {
            let mut keyed: Vec<_> = rows.into_iter().map(|row| (Key::of(&row, call, column), row)).collect();
            keyed.sort_by(|a, b| a.0.compare(&b.0));
            rows = keyed.into_iter().map(|(_, row)| row).collect();
        }
    }
    if call.flag("sort_reverse")? {
        rows.reverse();
    }
    Ok(rows)
}

fn array(call: &Call, rows: &[impl Row]) -> String {
    let mut text = vec![b'['];
    for (place, row) in rows.iter().enumerate() {
        text.extend((place > 0).then_some(b','));
        serde_json::to_writer(&mut text, &with_columns(call, row.json(call))).expect("a vector takes any write");
    }
    text.push(b']');
    String::from_utf8(text).expect("JSON is UTF-8")
}

/// Keeps what `?columns=name,message_stats.ack` asks for.
pub fn with_columns(call: &Call, value: Value) -> Value {
    let Some(columns) = call.query.get("columns").filter(|columns| !columns.is_empty()) else { return value };
    let mut kept = Value::Object(Map::new());
    for column in columns.split(',') {
        if let Some(found) = column.split('.').try_fold(&value, |value, key| value.as_object()?.get(key)) {
            *column.split('.').fold(&mut kept, |kept, key| &mut kept[key]) = found.clone();
        }
    }
    kept
}
