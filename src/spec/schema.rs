//! The JSON Schema of a spec, made from the types that read one.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

use super::model::scalars::{Bits, Hash, Member, NameOrNumber, Number, Signature, Text};
use super::model::{
    Document, Item, Kind, List, Overrides, Part, Piece, PieceKind, PieceTable, Pieces,
};
use crate::format::fields::{Field, Record};

/// The JSON Schema by which an editor completes and checks a spec, in JSON or in TOML.
pub fn json_schema() -> String {
    // Draft 7 is the newest that TOML editors read.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>();
    schema.insert("title".to_owned(), "probelf spec".into());
    // `Item` has the keys of all kinds, so add a rule for each kind that allows only its own.
    let keys_of = |kind: Kind| {
        let optional =
            Item::KINDS_OF_KEYS.iter().filter(|entry| entry.1.contains(&kind)).map(|entry| entry.0);
        let keys: Vec<_> = ["kind", "name"].into_iter().chain(optional).collect();
        json!({"if": {"properties": {"kind": {"const": kind}}}, "then": {"propertyNames": {"enum": keys}}})
    };
    if let Some(item) = schema.pointer_mut("/definitions/Item") {
        item["allOf"] = Kind::ALL.into_iter().map(keys_of).collect();
    }
    // A piece has the key that names its kind, and only the others that go with that.
    let piece_of = |(kind, name): (PieceKind, &str)| {
        let keys = PieceTable::KINDS_OF_KEYS.iter().filter(|entry| entry.1.contains(&kind));
        let keys: Vec<_> = keys.map(|entry| entry.0).collect();
        json!({"required": [name], "propertyNames": {"enum": keys}})
    };
    if let Some(piece) = schema.pointer_mut("/definitions/PieceTable") {
        piece["oneOf"] = PieceKind::ALL.into_iter().map(piece_of).collect();
    }
    if let Some(object) = schema.pointer_mut("/properties/object/items") {
        *object = json!({"allOf": [object.clone()], "required": ["name"]});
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
    Member<'_> => {"type": ["string", "integer"], "minimum": 0, "maximum": u32::MAX},
}

impl<T: JsonSchema> JsonSchema for List<'_, T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Vec::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<T>::json_schema(generator)
    }
}

/// Hex with comments, or the name of an instruction.
fn text_piece() -> Schema {
    let pattern = "^(\\s*(nop|ret|trap)\\s*|([\\s0-9a-fA-Fx]|#[^\\n]*(\\n|$))*)$";
    json_schema!({"type": "string", "pattern": pattern, "examples": ["nop", "ret", "trap"]})
}

macro_rules! defined_schemas {
    ($($type:ty: $name:literal, $make:expr;)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                ($make as fn(&mut SchemaGenerator) -> Schema)(generator)
            }
        }
    )*};
}

defined_schemas! {
    Pieces<'_>: "Pieces", |it| json_schema!({"anyOf": [text_piece(), it.subschema_for::<Vec<Piece>>()]});
    Piece<'_>: "Piece", |it| json_schema!({"anyOf": [text_piece(), it.subschema_for::<PieceTable>()]});
    Overrides: "Overrides", overrides;
}

fn overrides(generator: &mut SchemaGenerator) -> Schema {
    let value = generator.subschema_for::<Bits>().to_value();
    let table_of = |is_wanted: fn(Record) -> bool| {
        let fields = Field::ALL.iter().filter(|field| is_wanted(field.record()));
        let keys: serde_json::Map<_, _> =
            fields.map(|it| (it.key().into(), value.clone())).collect();
        json!({"type": "object", "properties": keys, "additionalProperties": false})
    };
    let mut whole = table_of(|_| true);
    for (_, name) in Part::ALL {
        whole["properties"][name] =
            table_of(|it| matches!(it, Record::SectionHeader | Record::Group));
    }
    Schema::try_from(whole).expect("it is an object")
}
