//! Where a key belongs that was typed somewhere else.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use serde_json::Value;

use super::spells;
use crate::catalog::Spec;

/// Stands for a key that the user chooses.
const ANY: &str = "NAME";

/// A map with fixed keys, and the keys that lead to it.
struct Place {
    path: Vec<String>,
    keys: BTreeSet<String>,
}

/// Such as "`tos` goes under `roce`". `valid` are the keys of the map that it was typed in.
pub fn hint(typed: &str, valid: &[&str]) -> Option<String> {
    static PLACES: OnceLock<Vec<Place>> = OnceLock::new();
    let places = PLACES.get_or_init(|| {
        let (schema, mut places) = (schemars::schema_for!(Spec).to_value(), Vec::new());
        collect(&schema, &schema, &mut Vec::new(), &mut places);
        places
    });
    let homes = places
        .iter()
        .filter_map(|own| Some((own, own.keys.iter().find(|key| spells(typed, key))?)));
    let is_here = |own: &&Place| {
        own.keys.len() == valid.len() && valid.iter().all(|&key| own.keys.contains(key))
    };
    let here = places.iter().find(is_here).map_or(&[][..], |own| &own.path);
    let shared =
        |own: &Place| own.path.iter().zip(here).take_while(|(one, other)| one == other).count();
    let (home, key) = homes.min_by_key(|(own, _)| (here.len() - shared(own), own.path.len()))?;
    Some(match home.path.strip_prefix(here).unwrap_or(&home.path) {
        [] => format!("`{key}` goes at the top, without indentation"),
        _ if here.starts_with(&home.path) => {
            format!("`{key}` goes beside `{}`, not under it", here.get(home.path.len())?)
        }
        path if home.path.starts_with(here) => format!("`{key}` goes under `{}`", path.join(".")),
        path => {
            format!("`{key}` goes under `{}`. Valid here: {}", path.join("."), valid.join(", "))
        }
    })
}

fn collect(root: &Value, schema: &Value, path: &mut Vec<String>, places: &mut Vec<Place>) {
    let referred =
        schema["$ref"].as_str().and_then(|own| root.pointer(own.trim_start_matches('#')));
    let alternatives =
        ["anyOf", "oneOf"].into_iter().flat_map(|own| schema[own].as_array()).flatten();
    for same in referred.into_iter().chain(alternatives).chain(schema.get("items")) {
        collect(root, same, path, places);
    }
    let fields = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, own)| (key.as_str(), own));
    places.extend(
        schema["properties"]
            .as_object()
            .map(|own| Place { path: path.clone(), keys: own.keys().cloned().collect() }),
    );
    let numbered = schema["patternProperties"].as_object().into_iter().flat_map(|own| own.values());
    for (key, own) in fields
        .chain(schema.get("additionalProperties").into_iter().chain(numbered).map(|own| (ANY, own)))
    {
        path.push(key.to_owned());
        collect(root, own, path, places);
        path.pop();
    }
}
