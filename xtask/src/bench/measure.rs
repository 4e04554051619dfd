//! `xtask measure`: the process that `meter::fastest` starts for each run of a case.

use super::meter::Sample;
use super::{cranelift, decoder, emitter};

#[derive(clap::Args)]
pub struct Measure {
    case: String,
    functions: usize,
    output_size: usize,
}

impl Measure {
    pub fn run(&self) -> anyhow::Result<()> {
        let Sample { seconds, peak_bytes, allocations } = match &*self.case {
            "decode" => decoder::measure(self.functions)?,
            case => match case.strip_prefix("compile-") {
                Some(case) => cranelift::measure(case, self.functions)?,
                None => emitter::measure(case, self.functions, self.output_size)?,
            },
        };
        println!("{seconds} {peak_bytes} {allocations}");
        Ok(())
    }
}
