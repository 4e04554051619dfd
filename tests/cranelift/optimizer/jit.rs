//! The wrapper over Cranelift's JIT.

#![allow(unsafe_code, reason = "there is no other way to call compiled code")]

use std::sync::atomic::{AtomicI64, Ordering};

use cranelift_jit::{JITBuilder, JITModule};
use probelf::cranelift::module::default_libcall_names;

use super::modules::SQUARES;
use super::unit::*;
use crate::harness::*;

#[test]
fn optimized_code_runs_in_this_process() {
    let unit = Unit::parse(SQUARES);
    for as_bytes in [false, true] {
        let globals = [0; 2].map(AtomicI64::new);
        let isa = isa(std::env::consts::ARCH, &[("is_pic", "false")]);
        let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
        builder.symbol("first", globals[0].as_ptr().cast());
        builder.symbol("second", globals[1].as_ptr().cast());
        let settings = settings(|it| it.define_as_bytes = as_bytes);
        let module = unit.wrapped(JITModule::new(builder), Some(&unit.all_hot()), settings);
        let (mut module, summary) = module.finish().unwrap();
        module.finalize_definitions().unwrap();

        let code = module.get_finalized_function(id_of(&module, "sum"));
        // SAFETY: `sum` has this signature, and touches only the two globals.
        let sum = unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(code) };
        assert_eq!((summary.inlined_calls, sum(10)), (1, 385));
        assert_eq!(globals.each_ref().map(|it| it.load(Ordering::Relaxed)), [1, 385]);
    }
}
