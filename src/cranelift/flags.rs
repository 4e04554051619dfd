//! Copies of the front end's target with other settings, for running part of Cranelift's pipeline.

use super::prelude::*;
use codegen::settings::Configurable;
use codegen::{isa, settings};

type Changes = &'static [(&'static str, &'static str)];

/// For a round of optimization that another will follow. NaNs need canonicalizing only once.
pub(super) const EARLY_OPTIMIZATION: Changes =
    &[("enable_nan_canonicalization", "false"), ("enable_verifier", "false")];

/// For the optimizer's last round. Cranelift would verify the function four times in it, and the
/// wrapper verifies it anyway once all passes are done.
pub(super) const LAST_OPTIMIZATION: Changes = &[("enable_verifier", "false")];

/// For compiling a function that is optimized already. `Context::compile` would otherwise optimize
/// it again, this time with the probes' sequence points in the way.
pub(super) const LOWERING_ONLY: Changes = &[
    ("opt_level", "none"),
    ("enable_nan_canonicalization", "false"),
    ("enable_verifier", "false"),
];

pub(super) fn changed(isa: &dyn TargetIsa, changes: Changes) -> ModuleResult<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for flag in isa.flags().iter() {
        flags.set(flag.name, &flag.value_string())?;
    }
    for (name, value) in changes {
        flags.set(name, value)?;
    }
    Ok(isa::Builder::from_target_isa(isa).finish(settings::Flags::new(flags))?)
}

/// Whether the target has a setting of this name that is particular to its architecture, and it is on.
pub(super) fn is_set(isa: &dyn TargetIsa, name: &str) -> bool {
    isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true))
}

/// The target with a setting turned off that [`is_set`].
pub(super) fn without(isa: &dyn TargetIsa, name: &str) -> OwnedTargetIsa {
    let mut builder = isa::Builder::from_target_isa(isa);
    builder.set(name, "false").expect("the target has that setting");
    builder.finish(isa.flags().clone()).expect("it was a valid target before")
}
