//! What the `schema` feature adds.

use schemars::JsonSchema;

use super::*;

functions! {
    fn spec::json_schema() -> String;
}

traits! {
    CounterLinkage: JsonSchema;
    DescriptorKey: JsonSchema;
    ProbeNaming: JsonSchema;
    Binding: JsonSchema;
    Visibility: JsonSchema;
    RelocationFormat: JsonSchema;
    ProbeKind: JsonSchema;
}
