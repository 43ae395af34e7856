use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use sardonyx_tensor::{Result, bail, err};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::Scalar;

/// A JSON value. Unlike `serde_json`'s own, it refuses an object that has a key twice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Json {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// Several values in a row, as in JSON Lines, are parsed as one list.
    pub fn parse(text: &str) -> Result<Self> {
        let text = quote_non_finite(text);
        let values: Result<Vec<Json>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
        let mut values = values.map_err(|error| err!(Format, "it is not valid JSON: {error}"))?;
        match values.len() {
            0 => bail!(Format, "it is empty"),
            1 => Ok(values.swap_remove(0)),
            _ => Ok(Json::List(values)),
        }
    }

    /// The value as a table's cell has it: text without quotes, and nothing for `null`.
    pub fn plain(&self) -> Cow<'_, str> {
        match self {
            Json::Null => "".into(),
            Json::Text(text) => text.into(),
            Json::Float(value) => Scalar::Float(*value).to_string().into(),
            _ => serde_json::to_string(self).unwrap_or_default().into(),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        let Json::Object(entries) = self else { return None };
        entries.iter().find(|entry| entry.0 == key).map(|entry| &entry.1)
    }
}

/// Puts quotes around the `NaN` and `Infinity` that Python writes.
pub fn quote_non_finite(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let (mut result, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let word =
            ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| !in_string && rest.starts_with(word));
        match word {
            Some(word) => result.extend(["\"", word, "\""]),
            None => result.push(next),
        }
        in_string ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        rest = &rest[word.map_or(next.len_utf8(), str::len)..];
    }
    result.into()
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Json::Null => to.serialize_unit(),
            Json::Bool(truth) => to.serialize_bool(*truth),
            Json::Int(value) => to.serialize_i128(*value),
            Json::Float(value) if value.is_finite() => to.serialize_f64(*value),
            Json::Float(value) => to.collect_str(&Scalar::Float(*value)),
            Json::Text(text) => to.serialize_str(text),
            Json::List(items) => to.collect_seq(items),
            Json::Object(entries) => to.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Json, E> {
        Ok(Json::Bool(truth))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Int(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Int(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Json::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Json, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(key) = object.next_key::<String>()? {
            if !seen.insert(key.clone()) {
                return Err(de::Error::custom(format!("the key {key:?} stands twice")));
            }
            entries.push((key, object.next_value()?));
        }
        Ok(Json::Object(entries))
    }
}
