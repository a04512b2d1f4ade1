//! Walking lists, maps and enums for serde, skipping what is null or refused.

use std::slice::IterMut;

use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Decoder, Error, attempt};
use crate::config::node::{Entry, Node, Problem, Value};

pub(super) struct Items<'a> {
    pub items: IterMut<'a, Node>,
    pub problems: &'a mut Vec<Problem>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let item = self.items.find(|item| !item.is_unset());
        item.map(|item| attempt(item, self.problems, |decoder| seed.deserialize(decoder)))
            .transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

pub(super) struct Entries<'a> {
    entries: IterMut<'a, Entry>,
    value: Option<&'a mut Node>,
    problems: &'a mut Vec<Problem>,
}

impl<'a> Entries<'a> {
    pub fn new(entries: &'a mut [Entry], problems: &'a mut Vec<Problem>) -> Self {
        Self { entries: entries.iter_mut(), value: None, problems }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(entry) = self.entries.find(|entry| !entry.node.is_unset()) else {
            return Ok(None);
        };
        let mut key = Node { value: Value::Text(entry.key.clone()), span: entry.span };
        let decoded = attempt(&mut key, self.problems, |decoder| seed.deserialize(decoder));
        match key.value {
            Value::Text(canonical) => entry.key = canonical,
            Value::Number(number) => entry.key = number.to_string().into(),
            Value::Refused => entry.node.value = Value::Refused,
            _ => {}
        }
        self.value = Some(&mut entry.node);
        decoded.map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let node =
            self.value.take().ok_or_else(|| Error::Value("a value has no key".to_owned()))?;
        attempt(node, self.problems, |decoder| seed.deserialize(decoder))
    }
}

/// An enum written as a map of one entry, like `{ref: storage}`.
pub(super) struct Variant<'a> {
    pub name: &'static str,
    pub content: Decoder<'a>,
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(self.name.into_deserializer())?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Err(Error::Value(format!("`{0}` takes no value; write `{0}` alone", self.name)))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.content)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.content.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.content.deserialize_struct(self.name, fields, visitor)
    }
}
