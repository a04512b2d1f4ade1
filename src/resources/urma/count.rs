//! A wanted number of things: `2`, or `>=1`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Count {
    text: String,
    test: fn(Ordering) -> bool,
    number: usize,
}

impl Count {
    pub fn allows(&self, count: usize) -> bool {
        (self.test)(count.cmp(&self.number))
    }
}

impl TryFrom<String> for Count {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let refusal =
            || "it is not a count; write a number, or a comparison such as \">=1\"".to_owned();
        let number = text.trim_start_matches(['<', '>', '=', '!', ' ']);
        let test = match text.strip_suffix(number).unwrap_or_default().trim() {
            "" | "=" | "==" => Ordering::is_eq,
            "!=" => Ordering::is_ne,
            ">=" => Ordering::is_ge,
            "<=" => Ordering::is_le,
            ">" => Ordering::is_gt,
            "<" => Ordering::is_lt,
            _ => return Err(refusal()),
        };
        Ok(Self { number: number.trim().parse().map_err(|_| refusal())?, test, text })
    }
}

impl Display for Count {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl JsonSchema for Count {
    fn schema_name() -> Cow<'static, str> {
        "UrmaCount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}
