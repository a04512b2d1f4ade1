//! A setting's value as named fields, which are compared, written and restored one by one.

use serde::Serialize;
use serde_json::{Map, Value, json};

/// A setting that is one value has one field, with an empty name. A map by number has one for
/// each entry, such as `dscp.26`.
pub type Fields = Map<String, Value>;

pub fn fields(value: Value) -> Fields {
    let Value::Object(all) = value else { return Fields::from_iter([(String::new(), value)]) };
    let flatten = |(name, value): (String, Value)| match value {
        Value::Object(entries) => {
            entries.into_iter().map(|(number, value)| (format!("{name}.{number}"), value)).collect()
        }
        value => vec![(name, value)],
    };
    all.into_iter().flat_map(flatten).collect()
}

pub fn from_fields(mut fields: Fields) -> Value {
    if let Some(only) = fields.shift_remove("") {
        return only;
    }
    let mut all = Map::new();
    for (name, value) in fields {
        match split(&name) {
            (map, Some(number)) => {
                let entries = all.entry(map).or_insert_with(|| json!({})).as_object_mut();
                entries.map(|entries| entries.insert(number.to_owned(), value))
            }
            (_, None) => Some(all.insert(name, value)),
        };
    }
    all.into()
}

/// The name of the map and the number in it, or else the name alone.
pub fn split(field: &str) -> (&str, Option<&str>) {
    match field.split_once('.').filter(|(_, number)| number.parse::<u8>().is_ok()) {
        Some((map, number)) => (map, Some(number)),
        None => (field, None),
    }
}

/// Whether `name` is that of the field, or of its map.
pub fn covers(name: &str, field: &str) -> bool {
    name == field || name == split(field).0
}

/// Without the fields that are not set.
pub fn to_json(value: &impl Serialize) -> Value {
    let mut set = fields(json!(value));
    set.retain(|_, value| !value.is_null());
    from_fields(set)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_back_from_its_fields() {
        let nested = json!({"pfc": [3], "dscp": {"26": 3, "48": 6}, "v1.x": true});
        assert_eq!(
            Vec::from_iter(fields(nested.clone()).keys()),
            ["pfc", "dscp.26", "dscp.48", "v1.x"]
        );
        for value in [nested, json!(106), json!({})] {
            assert_eq!(from_fields(fields(value.clone())), value);
        }
    }
}
