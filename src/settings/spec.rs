//! Adding a field for each setting to the config's entries. `serde(flatten)` would hide those
//! fields from the config decoder, which needs their names to match other spellings.

/// `with_settings! { interface pub struct ... }` declares the struct with those further fields,
/// and with a method `settings` that lists the ones that are declared.
macro_rules! with_settings {
    ($($input:tt)*) => {
        crate::settings::list::all!(crate::settings::fields_of_scope! { $($input)* });
    };
}

/// A device's entry also takes the settings of ports, for all of its ports.
macro_rules! fields_of_scope {
    (interface: $own:tt device: $_d:tt port: $_p:tt interface $($item:tt)*) => {
        crate::settings::add_fields! { $own $($item)* }
    };
    (interface: $_i:tt device: [$($device:tt)*] port: [$($port:tt)*] device $($item:tt)*) => {
        crate::settings::add_fields! { [$($port)* $($device)*] $($item)* }
    };
    (interface: $_i:tt device: $_d:tt port: $own:tt port $($item:tt)*) => {
        crate::settings::add_fields! { $own $($item)* }
    };
}

macro_rules! add_fields {
    ([$($file:ident::$setting:ident,)*] $(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($fields)*
            $(pub $file: Option<Box<crate::settings::list::$file::$setting>>,)*
        }

        impl $name {
            pub fn settings(&self) -> Vec<(&'static crate::settings::Definition, serde_json::Value)> {
                let declared = [$(self.$file.as_deref().and_then(crate::settings::Definition::with_value),)*];
                declared.into_iter().flatten().collect()
            }
        }
    };
}

pub(crate) use {add_fields, fields_of_scope, with_settings};
