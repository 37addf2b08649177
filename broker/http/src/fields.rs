//! Reads the fields of a JSON object, in every spelling that RabbitMQ takes, and names the one that is wrong.

use serde_json::{Map, Value};
use warren_state::Name;
use warren_wire::Table;

use crate::json;

/// With the other properties, headers of this size still fit in the frame that delivers them.
const FIELD_BYTES_MAX: usize = 120 << 10;
pub const NAME_BYTES_MAX: usize = 255;

type Read<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Map<String, Value>);

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value) -> Read<Self> {
        value.as_object().map(Self).ok_or_else(|| "a JSON object is expected".into())
    }

    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    fn typed<T>(self, key: &str, kind: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Read<Option<T>> {
        self.get(key).map(|value| read(value).ok_or_else(|| format!("'{key}' must be {kind}"))).transpose()
    }

    pub fn required<T>(key: &str, value: Read<Option<T>>) -> Read<T> {
        value?.ok_or_else(|| format!("'{key}' is missing"))
    }

    pub fn long_text(self, key: &str) -> Read<Option<&'a str>> {
        self.typed(key, "text", Value::as_str)
    }

    pub fn text(self, key: &str) -> Read<Option<&'a str>> {
        self.typed(key, "text of up to 120 KiB", |value| value.as_str().filter(|text| text.len() <= FIELD_BYTES_MAX))
    }

    pub fn short_text(self, key: &str) -> Read<Option<&'a str>> {
        self.typed(key, "text of up to 255 bytes", |value| value.as_str().filter(|text| text.len() <= NAME_BYTES_MAX))
    }

    pub fn name(self, key: &str) -> Read<Name> {
        Self::required(key, self.short_text(key)).map(Name::from)
    }

    pub fn flag(self, key: &str, default: bool) -> Read<bool> {
        let flag = self.typed(key, "true or false", |value| value.as_bool().or_else(|| value.as_str()?.parse().ok()));
        Ok(flag?.unwrap_or(default))
    }

    pub fn integer<T: TryFrom<i64>>(self, key: &str) -> Read<Option<T>> {
        let read = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok();
        self.typed(key, "a whole number in its range", read)
    }

    pub fn list(self, key: &str) -> Read<&'a [Value]> {
        Ok(self.typed(key, "a list", Value::as_array)?.map_or(&[], Vec::as_slice))
    }

    /// Erlang writes an empty object as an empty list.
    pub fn object(self, key: &str) -> Read<Option<Self>> {
        if self.get(key).and_then(Value::as_array).is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        self.typed(key, "an object", |value| value.as_object().map(Self))
    }

    pub fn table(self, key: &str) -> Read<Table> {
        let table = self.object(key)?.map(|object| json::to_table(object.0)).transpose();
        let table = table.map_err(|why| format!("in '{key}', {why}"))?.unwrap_or_default();
        if table.view().as_bytes().len() > FIELD_BYTES_MAX {
            Err(format!("'{key}' is over 120 KiB"))
        } else {
            Ok(table)
        }
    }

    /// A list of names, or one text with commas between them.
    pub fn names(self, key: &str) -> Read<Option<Vec<Name>>> {
        self.typed(key, "a list of names", |value| {
            let names: Vec<_> = match value {
                Value::String(text) => text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
                other => other.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?,
            };
            names.into_iter().map(|name| (name.len() <= NAME_BYTES_MAX).then(|| name.into())).collect()
        })
    }
}
