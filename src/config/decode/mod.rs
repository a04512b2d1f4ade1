//! Trees to typed specs, through serde, read as people type them.
//!
//! serde stops at the first error. So the node at fault is marked as refused and the document is
//! decoded again, until what is left decodes and every error has been seen.

mod access;
mod places;

use std::fmt::Display;

use serde::de::{self, Deserialize, IntoDeserializer, Visitor};

use self::access::{Entries, Items, Variant};
use super::limits;
use super::node::{Node, Problem, Value};
use crate::catalog::Spec;
use crate::model::{Code, scalar, text};

/// None when too much of it is wrong.
pub fn document(tree: &mut Node, size: usize, problems: &mut Vec<Problem>) -> Option<Spec> {
    let attempts = (limits::BYTES / size.max(1)).clamp(2, limits::ERRORS);
    for _ in 0..attempts {
        match attempt(tree, problems, |decoder| Spec::deserialize(decoder)) {
            Ok(spec) => return Some(spec),
            Err(_) if tree.is_refused() => break,
            Err(_) => {}
        }
    }
    None
}

#[derive(Debug, thiserror::Error)]
enum Error {
    /// "cause; hint", not yet tied to a node.
    #[error("{0}")]
    Value(String),
    #[error("`{0}` is missing; add it")]
    Missing(&'static str),
    #[error("reported")]
    Reported,
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::Value(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

impl Error {
    fn problem(&self, span: super::node::Span) -> Problem {
        let message = self.to_string();
        // A "; " within the quoted value is the user's, not the start of the hint.
        let after_value =
            if message.starts_with('"') { message.find("\" ").unwrap_or(0) } else { 0 };
        match message[after_value..].find("; ").map(|at| message.split_at(after_value + at)) {
            Some((cause, hint)) => Problem::new(Code::InvalidValue, span, cause).hint(&hint[2..]),
            None => Problem::new(Code::InvalidValue, span, message)
                .hint("see `rdmactl schema` for what goes here"),
        }
    }
}

/// Decodes one node, and refuses it if it is the one at fault.
fn attempt<T>(
    node: &mut Node,
    problems: &mut Vec<Problem>,
    decode: impl FnOnce(Decoder<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    decode(Decoder { node, problems }).map_err(|error| {
        match error {
            Error::Reported => return error,
            Error::Missing(_) if node.is_damaged() => {}
            _ => problems.push(error.problem(node.span)),
        }
        node.value = Value::Refused;
        Error::Reported
    })
}

/// Whether the typed word is this canonical one, in any case and with `_` for `-`.
fn spells(typed: &str, canonical: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    typed.trim().bytes().map(fold).eq(canonical.bytes().map(fold))
}

/// A slip of one letter, as in `interface`, is likelier than a key from elsewhere.
fn hint_for_key(typed: &str, valid: &[&'static str]) -> String {
    let short = text::shorten(typed);
    let is_slip = valid.iter().any(|own| strsim::osa_distance(&short, own) == 1);
    places::hint(typed, valid).filter(|_| !is_slip).unwrap_or_else(|| suggestion(typed, valid))
}

fn suggestion(typed: &str, valid: &[&'static str]) -> String {
    let choices = valid.join(", ");
    match text::nearest(typed, valid.iter().copied()) {
        _ if typed.contains([':', '=']) => {
            "write `key: value`, with a space after the colon".to_owned()
        }
        Some(nearest) => format!("did you mean `{nearest}`? Valid here: {choices}"),
        None => format!("valid here: {choices}"),
    }
}

struct Decoder<'a> {
    node: &'a mut Node,
    problems: &'a mut Vec<Problem>,
}

impl Decoder<'_> {
    fn mismatch(&self, expected: &str, hint: &str) -> Error {
        let found = match &self.node.value {
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
            Value::Null | Value::Refused => "nothing".to_owned(),
            _ => format!(
                "`{}`",
                text::shorten(
                    &self
                        .node
                        .to_json()
                        .as_str()
                        .map_or_else(|| self.node.to_json().to_string(), str::to_owned)
                )
            ),
        };
        Error::Value(format!("expected {expected}, found {}; {hint}", found.replace("; ", ";")))
    }

    fn text(&self) -> Result<std::borrow::Cow<'_, str>, Error> {
        match &self.node.value {
            Value::Text(text) => Ok((**text).into()),
            Value::Boolean(boolean) => Ok(boolean.to_string().into()),
            Value::Number(number) => Ok(number.to_string().into()),
            _ => {
                Err(self
                    .mismatch("one value", "write a single value, in quotes if it holds brackets"))
            }
        }
    }

    fn integer<T: TryFrom<i128>>(self, least: i128, most: i128) -> Result<T, Error> {
        let number = scalar::integer(&self.text()?)
            .map_err(|hint| self.mismatch("a whole number", &hint))?;
        let fitted = T::try_from(number).map_err(|_| {
            Error::Value(format!("{number} is out of range; use {least} to {most}"))
        })?;
        self.node.value =
            serde_json::Number::from_i128(number).map_or(Value::Refused, Value::Number);
        Ok(fitted)
    }
}

macro_rules! integers {
    ($($method:ident => $visit:ident: $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer::<$type>(<$type>::MIN.into(), <$type>::MAX.into())?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Null | Value::Refused => visitor.visit_unit(),
            _ => self.deserialize_str(visitor),
        }
    }

    integers!(
        deserialize_u8 => visit_u8: u8, deserialize_u16 => visit_u16: u16, deserialize_u32 => visit_u32: u32,
        deserialize_u64 => visit_u64: u64, deserialize_i32 => visit_i32: i32, deserialize_i64 => visit_i64: i64
    );

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.text()?.trim().parse().ok().filter(|number: &f64| number.is_finite());
        visitor.visit_f64(number.ok_or_else(|| self.mismatch("a number", "write it like 2.5"))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let boolean = scalar::boolean(&self.text()?);
        let boolean = boolean
            .ok_or_else(|| self.mismatch("true or false", "yes, no, on and off work too"))?;
        self.node.value = Value::Boolean(boolean);
        visitor.visit_bool(boolean)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_unset() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (name, &self.node.value) {
            (scalar::ONE_OR_LIST, Value::List(_)) => self.deserialize_seq(visitor),
            (scalar::TEXT_OR_STRUCT, value) if !matches!(value, Value::Map(_)) => {
                self.deserialize_str(visitor)
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.node.value, Value::List(_)) {
            self.node.value = Value::List(vec![self.node.clone()]);
        }
        let Value::List(items) = &mut self.node.value else { return Err(Error::Reported) };
        visitor.visit_seq(Items { items: items.iter_mut(), problems: self.problems })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Map(entries) = &mut self.node.value else {
            return Err(
                self.mismatch("a map", "write `name: value` entries, without leading dashes")
            );
        };
        let map = visitor.visit_map(Entries::new(entries, self.problems))?;
        // Only now are `26` and `0x1a` spelled alike.
        super::parse::drop_duplicates(entries, self.problems);
        Ok(map)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Map(entries) = &mut self.node.value else {
            return Err(self.mismatch(
                "a map",
                &format!("write `key: value` entries, with keys among {}", text::list(fields)),
            ));
        };
        let mut respelled = false;
        for entry in entries
            .iter_mut()
            .filter(|entry| !entry.node.is_refused() && !fields.contains(&&*entry.key))
        {
            if let Some(&field) = fields.iter().find(|field| spells(&entry.key, field)) {
                (entry.key, respelled) = (field.into(), true);
            } else {
                let message = format!("unknown key `{}`", text::shorten(&entry.key));
                if self.problems.len() < limits::ERRORS {
                    let hint = hint_for_key(&entry.key, fields);
                    self.problems
                        .push(Problem::new(Code::UnknownKey, entry.span, message).hint(hint));
                }
                entry.node.value = Value::Refused;
            }
        }
        if respelled {
            super::parse::drop_duplicates(entries, self.problems);
        }
        visitor.visit_map(Entries::new(entries, self.problems))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let choose = |typed: &str| {
            variants.iter().copied().find(|variant| spells(typed, variant)).ok_or_else(|| {
                Error::Value(format!(
                    "{:?} is not valid here; {}",
                    text::shorten(typed),
                    suggestion(typed, variants)
                ))
            })
        };
        if let Value::Map(entries) = &mut self.node.value
            && let [entry] = entries.as_mut_slice()
        {
            let name = choose(&entry.key)?;
            entry.key = name.into();
            return visitor.visit_enum(Variant {
                name,
                content: Decoder { node: &mut entry.node, problems: self.problems },
            });
        }
        let name = choose(&self.text()?)?;
        if !matches!(&self.node.value, Value::Text(typed) if &**typed == name) {
            self.node.value = Value::Text(name.into());
        }
        visitor.visit_enum(name.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}
