//! One value, or a list of which any will do.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

use crate::model::{scalar, text};

/// Never empty.
#[derive(Clone, Debug)]
pub struct AnyOf<T>(Box<[T]>);

/// Whether a condition is not given, or one of its values passes.
pub fn allows<T>(condition: &Option<AnyOf<T>>, test: impl FnMut(&T) -> bool) -> bool {
    condition.as_ref().is_none_or(|values| values.iter().any(test))
}

impl<T> AnyOf<T> {
    pub fn new(first: T, more: impl IntoIterator<Item = T>) -> Self {
        Self([first].into_iter().chain(more).collect())
    }
}

impl<T> Deref for AnyOf<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(scalar::ONE_OR_LIST, OneOrList(PhantomData))
    }
}

struct OneOrList<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrList<T> {
    type Value = AnyOf<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value, or a list of them")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, one: D) -> Result<AnyOf<T>, D::Error> {
        Ok(AnyOf(Box::new([T::deserialize(one)?])))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<AnyOf<T>, A::Error> {
        let values = Box::<[T]>::deserialize(SeqAccessDeserializer::new(items))?;
        match values.is_empty() {
            true => Err(de::Error::custom(
                "the list is empty, so nothing could match; give a value, or remove the key",
            )),
            false => Ok(AnyOf(values)),
        }
    }
}

impl<T: JsonSchema> JsonSchema for AnyOf<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("AnyOf{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({"anyOf": [one, {"type": "array", "minItems": 1, "items": one}]})
    }
}

impl<T: Display> Display for AnyOf<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            [one] => one.fmt(formatter),
            several => write!(formatter, "[{}]", text::list(several)),
        }
    }
}
