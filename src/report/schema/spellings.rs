//! Patterns beside the canonical forms, for all that the config's reader accepts.

use serde_json::{Value, json};

const INTEGER: &str = r"^[-+]?(0[Xx][0-9A-Fa-f_]+|[0-9][0-9_]*(\.0)?)$";
const BOOLEANS: [&str; 10] = ["true", "false", "yes", "no", "y", "n", "on", "off", "1", "0"];

/// Widens a schema and all within it. `pointer` is where it stands in its document.
pub fn allow(schema: &mut Value, pointer: &str) {
    for keyword in ["definitions", "properties", "patternProperties"] {
        for (key, inner) in
            schema.get_mut(keyword).and_then(Value::as_object_mut).into_iter().flatten()
        {
            allow(inner, &format!("{pointer}/{keyword}/{key}"));
            if keyword != "definitions" {
                allow_null(inner);
            }
        }
    }
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let all = schema.get_mut(keyword).and_then(Value::as_array_mut).into_iter().flatten();
        for (index, inner) in all.enumerate() {
            allow(inner, &format!("{pointer}/{keyword}/{index}"));
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(keyword).filter(|own| own.is_object()) {
            allow(inner, &format!("{pointer}/{keyword}"));
            allow_null(inner);
        }
    }
    allow_keys(schema, pointer);
    allow_values(schema);
}

fn allow_keys(schema: &mut Value, pointer: &str) {
    let keys = Vec::from_iter(
        schema["properties"].as_object().into_iter().flat_map(|own| own.keys().cloned()),
    );
    for key in keys {
        schema["patternProperties"][any_of([any_case(&key)])] =
            json!({"$ref": format!("{pointer}/properties/{key}")});
    }
    let required = schema.as_object_mut().and_then(|own| own.shift_remove("required"));
    for key in required.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
        let in_other_spelling =
            json!({"not": {"propertyNames": {"not": {"pattern": any_of([any_case(key)])}}}});
        push(schema, "allOf", json!({"anyOf": [{"required": [key]}, in_other_spelling]}));
    }
}

fn allow_values(schema: &mut Value) {
    let fixed =
        schema["enum"].as_array().cloned().or(schema.get("const").map(|own| vec![own.clone()]));
    if let Some(fixed) = fixed {
        let spellings = fixed.iter().filter_map(|own| match own {
            Value::String(word) => Some(any_case(word)),
            Value::Number(number) => own.as_u64().map(|own| {
                let digits = Vec::from_iter(number.to_string().chars().map(String::from));
                format!(r"\+?{}(\.0)?|{}", digits.join("_?"), any_case(&format!("{own:#x}")))
            }),
            _ => None,
        });
        return widen(schema, json!({"type": "string", "pattern": any_of(spellings)}));
    }
    // Each keyword holds only for values of its own type.
    let [is_text, is_integer, is_boolean] =
        ["string", "integer", "boolean"].map(|own| has_type(schema, own));
    if is_text && !is_boolean {
        push(schema, "type", json!("boolean"));
    } else if is_integer && !is_text {
        push(schema, "type", json!("string"));
        schema["pattern"] = json!(INTEGER);
    } else if is_boolean && !is_text {
        push(schema, "type", json!("string"));
        push(schema, "type", json!("integer"));
        (schema["minimum"], schema["maximum"]) = (json!(0), json!(1));
        schema["pattern"] = json!(any_of(BOOLEANS.map(any_case)));
    }
}

/// `null` unsets what is inherited. What has keys keeps its place, as `$ref`s lead to them.
fn allow_null(schema: &mut Value) {
    let null = json!({"type": "null"});
    if let Some(alternatives) = schema["anyOf"].as_array() {
        if !alternatives.iter().any(|own| has_type(own, "null")) {
            push(schema, "anyOf", null);
        }
    } else if schema.get("type").is_none() {
        widen(schema, null);
    } else if !has_type(schema, "null") {
        push(schema, "type", json!("null"));
    }
}

fn widen(schema: &mut Value, alternative: Value) {
    let description = schema.as_object_mut().and_then(|own| own.shift_remove("description"));
    *schema = json!({"anyOf": [schema.take(), alternative]});
    if let Some(description) = description {
        schema["description"] = description;
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|all| all.iter().any(|own| own == name))
}

fn push(schema: &mut Value, keyword: &str, item: Value) {
    match &mut schema[keyword] {
        Value::Array(items) => items.push(item),
        none @ Value::Null => *none = json!([item]),
        one => *one = json!([one.take(), item]),
    }
}

/// JSON Schema's patterns take no flags.
fn any_case(word: &str) -> String {
    let of_character = |own: char| match own {
        '-' | '_' => "[-_]".to_owned(),
        'a'..='z' => format!("[{}{own}]", own.to_ascii_uppercase()),
        _ => own.to_string(),
    };
    word.chars().map(of_character).collect()
}

fn any_of(patterns: impl IntoIterator<Item = String>) -> String {
    format!("^({})$", Vec::from_iter(patterns).join("|"))
}
