//! The first of two passes: the shape of each node, and the limits before anything large is built.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use crate::config::limits;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Null,
    Scalar,
    List,
    Map,
    End,
}

#[derive(Default)]
pub struct Survey {
    pub shapes: Vec<Shape>,
    nodes: usize,
    depth: usize,
    bytes: usize,
    pub limit_passed: Option<String>,
}

impl Survey {
    pub fn refuse<T, E: de::Error>(&mut self, limit: String) -> Result<T, E> {
        Err(E::custom(self.limit_passed.insert(limit)))
    }

    fn note<E: de::Error>(&mut self, shape: Shape) -> Result<(), E> {
        self.shapes.push(shape);
        match shape {
            Shape::List | Shape::Map => self.depth += 1,
            Shape::End => self.depth -= 1,
            Shape::Null | Shape::Scalar => {}
        }
        self.nodes += usize::from(shape != Shape::End);
        match () {
            () if self.depth > limits::NESTING => self.refuse(limits::too_deep()),
            () if self.nodes > limits::NODES || self.bytes > limits::EXPANDED_BYTES => {
                self.refuse(limits::too_many())
            }
            () => Ok(()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Survey {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<(), E> {
            self.note(Shape::Scalar)
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Survey {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.bytes += text.len();
        self.note(Shape::Scalar)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.note(Shape::List)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.note(Shape::End)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.note(Shape::Map)?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            entries.next_value_seed(&mut *self)?;
        }
        self.note(Shape::End)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        Err(de::Error::custom("tags are not supported"))
    }
}
