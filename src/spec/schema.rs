//! The JSON Schema of a spec, made from the types that read one.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

use super::model::{Document, Item, Kind};
use super::scalars::{Bits, Hash, Hex, NameOrNumber, Number, Signature, Text};

/// The JSON Schema by which an editor completes and checks a spec, in JSON or in TOML.
pub fn json_schema() -> String {
    // Draft 7 is the newest that TOML editors read.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>();
    schema.insert("title".to_owned(), "probelf spec".into());
    // `Item` has the keys of all kinds, so add a rule for each kind that allows only its own.
    let keys_of = |kind: Kind| {
        let optional =
            Item::KEYS.iter().filter(|entry| entry.1.contains(&kind)).map(|entry| entry.0);
        let keys: Vec<_> = ["kind", "name"].into_iter().chain(optional).collect();
        json!({"if": {"properties": {"kind": {"const": kind}}}, "then": {"propertyNames": {"enum": keys}}})
    };
    if let Some(item) = schema.pointer_mut("/definitions/Item") {
        item["allOf"] = Kind::ALL.into_iter().map(keys_of).collect();
    }
    format!("{:#}\n", schema.as_value())
}

/// The pattern of an integer that is given as a string.
const INTEGER: &str = "^ *-?(0[xX][0-9a-fA-F_]+|[0-9_]+) *$";

macro_rules! scalar_schemas {
    ($($type:ty => $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

scalar_schemas! {
    Text<'_> => {"type": "string"},
    Number<u8> => {"type": ["integer", "string"], "minimum": 0, "maximum": u8::MAX, "pattern": INTEGER},
    Number<u32> => {"type": ["integer", "string"], "minimum": 0, "maximum": u32::MAX, "pattern": INTEGER},
    Number<u64> => {"type": ["integer", "string"], "minimum": 0, "pattern": INTEGER},
    Bits => {"type": ["integer", "string"], "pattern": INTEGER},
    Hash => {"type": ["integer", "string"], "pattern": INTEGER},
    NameOrNumber<'_> => {"type": ["string", "integer"], "minimum": 0},
    Signature<'_> => {"type": ["boolean", "string"]},
    Hex => {"type": "string", "pattern": "^[\\s0-9a-fA-Fx]*$"},
}
