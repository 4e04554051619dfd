//! The JSON Schema of a spec, made from the types that read one.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::json;

use super::model::scalars::Bits;
use super::model::{Document, Item, Kind, Overrides, Part, PieceKind, PieceTable};
use crate::format::fields::{Field, Record};

/// The JSON Schema by which an editor completes and checks a spec, in JSON or in TOML.
pub fn json_schema() -> String {
    // Draft 7 is the newest that TOML editors read.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>();
    schema.insert("title".to_owned(), "probelf spec".into());
    // `Item` has the keys of all kinds, so add a rule for each kind that allows only its own.
    let keys_of = |kind: Kind| {
        let optional =
            Item::default().optional_keys().into_iter().filter(|key| key.2.contains(&kind));
        let keys: Vec<_> = ["kind", "name"].into_iter().chain(optional.map(|key| key.0)).collect();
        json!({"if": {"properties": {"kind": {"const": kind}}}, "then": {"propertyNames": {"enum": keys}}})
    };
    if let Some(item) = schema.pointer_mut("/definitions/Item") {
        item["allOf"] = Kind::ALL.into_iter().map(keys_of).collect();
    }
    // A piece has the key that names its kind, and only the others that go with that.
    let piece_of = |(kind, name): (PieceKind, &str)| {
        let keys = PieceTable::default().optional_keys().into_iter();
        let keys: Vec<_> = keys.filter(|key| key.2.contains(&kind)).map(|key| key.0).collect();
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

impl JsonSchema for Overrides {
    fn schema_name() -> Cow<'static, str> {
        "Overrides".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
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
}
