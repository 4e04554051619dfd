//! Writes `answer.o`, which holds one comdat function and its pseudo probe.

use probelf::{CfgHash, Function, Object, ProbeSite, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut object = Object::new(Target::X86_64);
    let mut answer = Function::new(object.symbol("answer")?);
    answer.code(&[0xb8, 42, 0, 0, 0, 0xc3]); // mov $42, %eax; ret
    answer.comdat().cfg_hash(CfgHash(0xffff_ffff)).probe(ProbeSite::block(1).at(0));
    object.add_function(&answer)?;
    Ok(std::fs::write("answer.o", object.to_bytes()?)?)
}
