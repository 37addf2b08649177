//! Between JSON and AMQP's tables and properties.

use base64::prelude::*;
use serde_json::{Map, Value as Json, json};
use warren_wire::{Array, Properties, Table, TableRef, Value};

use crate::fields::{Fields, NAME_BYTES_MAX};

pub fn parse(bytes: &[u8]) -> Result<Json, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => serde_json::from_str(&text).map_err(|error| format!("this is not JSON: {error}")),
        (_, _, true) => Err("this is not UTF-8 text; save it as UTF-8".into()),
    }
}

pub fn text(bytes: &[u8]) -> Json {
    str::from_utf8(bytes)
        .map_or_else(|_| format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes)), String::from)
        .into()
}

pub fn of_table(table: TableRef) -> Json {
    table.iter().map(|(name, value)| (String::from_utf8_lossy(name), of_value(value))).collect()
}

fn of_value(value: Value) -> Json {
    match value {
        Value::Bool(flag) => flag.into(),
        Value::String(bytes) | Value::Bytes(bytes) => text(bytes),
        Value::Timestamp(seconds) => seconds.into(),
        Value::Array(items) => items.iter().map(of_value).collect(),
        Value::Table(table) => of_table(table),
        other => other.integer().map_or_else(|| other.number().into(), Json::from),
    }
}

pub fn to_table(object: &Map<String, Json>) -> Result<Table, String> {
    let table = nested_table(object)?;
    TableRef::new(table.view().as_bytes()).map_err(|malformed| malformed.to_string())?;
    Ok(table)
}

fn nested_table(object: &Map<String, Json>) -> Result<Table, String> {
    let mut table = Table::new();
    for (name, value) in object {
        if name.len() > NAME_BYTES_MAX {
            return Err(format!("a field's name is over {NAME_BYTES_MAX} bytes long"));
        }
        with_value(value, |value| table.push(name, value))?;
    }
    Ok(table)
}

fn with_value(json: &Json, take: impl FnOnce(Value)) -> Result<(), String> {
    match json {
        Json::Null => take(Value::Void),
        Json::Bool(flag) => take(Value::Bool(*flag)),
        Json::Number(n) => take(n.as_i64().map_or_else(|| Value::F64(n.as_f64().unwrap_or_default()), Value::I64)),
        Json::String(text) => take(text.as_str().into()),
        Json::Array(items) => take((&to_array(items)?).into()),
        Json::Object(object) => take((&nested_table(object)?).into()),
    }
    Ok(())
}

fn to_array(items: &[Json]) -> Result<Array, String> {
    let mut array = Array::default();
    items.iter().try_for_each(|item| with_value(item, |value| array.push(value)))?;
    Ok(array)
}

pub fn of_properties(properties: &Properties) -> Json {
    let mut all = json!({
        "content_type": properties.content_type.map(text),
        "content_encoding": properties.content_encoding.map(text),
        "headers": properties.headers.map(of_table),
        "delivery_mode": properties.delivery_mode,
        "priority": properties.priority,
        "correlation_id": properties.correlation_id.map(text),
        "reply_to": properties.reply_to.map(text),
        "expiration": properties.expiration.map(text),
        "message_id": properties.message_id.map(text),
        "timestamp": properties.timestamp,
        "type": properties.kind.map(text),
        "user_id": properties.user_id.map(text),
        "app_id": properties.app_id.map(text),
        "cluster_id": properties.cluster_id.map(text),
    });
    all.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    all
}

/// Encoded as on the wire.
pub fn to_properties(fields: Option<Fields>) -> Result<Vec<u8>, String> {
    let Some(fields) = fields else { return Ok(Properties::default().to_vec()) };
    let text = |key| fields.short_text(key).map(|text| text.map(str::as_bytes));
    let headers = fields.table("headers")?;
    let properties = Properties {
        content_type: text("content_type")?,
        content_encoding: text("content_encoding")?,
        headers: fields.get("headers").map(|_| headers.view()),
        delivery_mode: fields.integer("delivery_mode")?,
        priority: fields.integer("priority")?,
        correlation_id: text("correlation_id")?,
        reply_to: text("reply_to")?,
        expiration: text("expiration")?,
        message_id: text("message_id")?,
        timestamp: fields.integer("timestamp")?,
        kind: text("type")?,
        user_id: text("user_id")?,
        app_id: text("app_id")?,
        cluster_id: text("cluster_id")?,
    };
    Ok(properties.to_vec())
}

/// Adds the fields of one object to another.
pub fn merged(mut object: Json, more: Json) -> Json {
    if let (Json::Object(object), Json::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
