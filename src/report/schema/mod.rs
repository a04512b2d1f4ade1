//! JSON Schemas of the config, of results and of probes.

mod spellings;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::catalog::Spec;

/// Editors offer the canonical spelling, and accept the shorthands and the other spellings.
pub fn config() -> Value {
    let mut schema = generate::<Spec>(
        SchemaSettings::draft07().with_transform(RecursiveTransform(allow_shorthands)),
    );
    if let Some(modules) = schema.pointer_mut("/properties/modules") {
        let names = json!({"type": ["array", "string"], "items": {"type": ["string", "object"]}});
        *modules = json!({"description": modules["description"], "anyOf": [modules, names]});
    }
    spellings::allow(&mut schema, "#");
    schema["patternProperties"]["^[Xx][-_]"] =
        json!({"description": "Room for anchors; rdmactl ignores it."});
    schema
}

pub fn result() -> Value {
    generate::<super::json::Document<'_>>(SchemaSettings::draft07().for_serialize())
}

pub fn probe() -> Value {
    generate::<crate::probe::Outcome>(SchemaSettings::draft07().for_serialize())
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// One value may stand for a list, a number for text, and null unsets what is inherited.
fn allow_shorthands(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.shift_remove("default");
    fields.shift_remove("format");
    let mut types: Vec<Value> = match fields.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(single) => vec![single.clone()],
        None => return,
    };
    let has = |types: &[Value], name: &str| types.iter().any(|own| own == name);
    let mut extra = Vec::new();
    if has(&types, "string") && !fields.contains_key("enum") && !fields.contains_key("const") {
        extra.push("number");
    }
    if has(&types, "object") || has(&types, "array") {
        extra.push("null");
    }
    extra.retain(|name| !has(&types, name));
    if !extra.is_empty() {
        types.extend(extra.into_iter().map(Value::from));
        fields.insert("type".to_owned(), types.clone().into());
    }
    // The transform also visits what it made: there, the list is marked as dealt with.
    if has(&types, "array")
        && !fields.contains_key("minItems")
        && let Some(item) = fields.shift_remove("items")
    {
        fields.shift_remove("type");
        fields.insert(
            "anyOf".to_owned(),
            json!([{"type": types, "minItems": 0, "items": item}, item]),
        );
    }
}
