//! Seeded random modules come out as they do from `cranelift-object`: Mach-O and COFF byte for
//! byte, and ELF but for the differences that the manual lists.

use std::collections::BTreeSet;

use fastrand::Rng;
use probelf::cranelift::ObjectModule;
use probelf::cranelift::module::{
    DataDescription, DataId, FuncId, Init, Linkage, Module, default_libcall_names,
};

use crate::drop_in::describe;
use crate::formats::{OTHER_FORMATS, isa_for};
use crate::harness::*;

const SEEDS: u64 = 40;

#[derive(Clone, Copy)]
enum Item {
    Function(FuncId),
    /// With whether it is thread-local.
    Data(DataId, bool),
}

/// Declares and defines items in a random order, some of them declared again with more linkage.
fn populate(module: &mut impl Module, seed: u64) {
    use Linkage::{Export, Hidden, Import, Local, Preemptible};
    let mut rng = Rng::with_seed(seed);
    let signature = signature(&format!("(i64) -> i64 {}", module.isa().default_call_conv()));
    let (mut items, mut undefined) = (Vec::new(), Vec::new());
    for number in 0..rng.usize(1..14) {
        let name = format!("item{number}");
        let mut linkages = vec![rng.choice([Import, Local, Hidden, Export, Preemptible]).unwrap()];
        linkages.extend(rng.choice([Import, Local, Export]).filter(|_| rng.u8(..4) == 0));
        let (is_anonymous, writable, is_thread_local) =
            (rng.u8(..6) == 0, rng.bool(), rng.u8(..5) == 0);
        let is_function = rng.bool();
        let mut declare = |&linkage| match (is_function, is_anonymous) {
            (true, true) => Item::Function(module.declare_anonymous_function(&signature).unwrap()),
            (true, false) => {
                Item::Function(module.declare_function(&name, linkage, &signature).unwrap())
            }
            (false, true) => Item::Data(
                module.declare_anonymous_data(writable, is_thread_local).unwrap(),
                is_thread_local,
            ),
            (false, false) => Item::Data(
                module.declare_data(&name, linkage, writable, is_thread_local).unwrap(),
                is_thread_local,
            ),
        };
        let item = linkages
            .iter()
            .take(if is_anonymous { 1 } else { 2 })
            .map(&mut declare)
            .last()
            .unwrap();
        items.push(item);
        if is_anonymous || linkages.iter().any(|linkage| linkage.is_definable()) {
            undefined.push(item);
        }
        if !undefined.is_empty() && rng.bool() {
            define_randomly(
                module,
                undefined.swap_remove(rng.usize(..undefined.len())),
                &items,
                &mut rng,
            );
        }
    }
    undefined.into_iter().for_each(|item| define_randomly(module, item, &items, &mut rng));
}

fn define_randomly(module: &mut impl Module, item: Item, all: &[Item], rng: &mut Rng) {
    let used = Vec::from_iter((0..rng.usize(..4)).map(|_| all[rng.usize(..all.len())]));
    match item {
        Item::Function(id) => _ = define(module, id, parse(&body_using(module, &used))),
        Item::Data(id, is_thread_local) => {
            let contents = data_using(module, &used, is_thread_local, rng);
            module.define_data(id, &contents).unwrap();
        }
    }
}

/// A function that adds up the results of these functions and the addresses of these data objects.
fn body_using(module: &impl Module, used: &[Item]) -> String {
    let (convention, declarations) = (module.isa().default_call_conv(), module.declarations());
    let near = |linkage: Linkage| if linkage.is_final() { "colocated" } else { "" };
    let (mut imports, mut code) = (String::new(), String::new());
    for (at, item) in used.iter().enumerate() {
        let value = match *item {
            Item::Function(id) => {
                let near = near(declarations.get_function_decl(id).linkage);
                imports +=
                    &format!("fn{at} = {near} u0:{}(i64) -> i64 {convention}\n", id.as_u32());
                format!("call fn{at}(v{at})")
            }
            Item::Data(id, is_thread_local) => {
                let (near, kind) = (
                    near(declarations.get_data_decl(id).linkage),
                    if is_thread_local { "tls" } else { "" },
                );
                imports += &format!("gv{at} = symbol {near} {kind} u1:{}\n", id.as_u32());
                format!("{}_value.i64 gv{at}", if is_thread_local { "tls" } else { "symbol" })
            }
        };
        code += &format!("v1{at} = {value}\nv{} = iadd v{at}, v1{at}\n", at + 1);
    }
    format!(
        "function %f(i64) -> i64 {convention} {{\n{imports}block0(v0: i64):\n{code}return v{}\n}}",
        used.len()
    )
}

fn data_using(
    module: &impl Module,
    used: &[Item],
    is_thread_local: bool,
    rng: &mut Rng,
) -> DataDescription {
    let mut data = DataDescription::new();
    // cranelift-object cannot write thread-local zeros for COFF.
    if used.is_empty()
        && rng.bool()
        && !(is_thread_local && module.isa().triple().to_string().contains("windows"))
    {
        data.define_zeroinit(rng.usize(1..40));
    } else {
        let tail = Vec::from_iter((0..rng.usize(1..9)).map(|_| rng.u8(..)));
        data.define([vec![0; 8 * used.len()], tail].concat().into());
    }
    for (offset, item) in (0..).step_by(8).zip(used) {
        match *item {
            Item::Function(id) => {
                let function = module.declare_func_in_data(id, &mut data);
                data.write_function_addr(offset, function);
            }
            Item::Data(id, false) => {
                let target = module.declare_data_in_data(id, &mut data);
                data.write_data_addr(offset, target, rng.i64(0..8));
            }
            Item::Data(_, true) => {}
        }
    }
    if rng.bool() {
        data.set_align(1 << rng.u8(..8));
    }
    data.set_used(rng.u8(..5) == 0);
    // Nor can it put zeros in a custom section.
    if !is_thread_local && matches!(data.init, Init::Bytes { .. }) && rng.u8(..3) == 0 {
        let is_apple = module.isa().triple().vendor.as_str() == "apple";
        let names: &[_] = if is_apple {
            &["__DATA,__one", "__DATA,__two"]
        } else {
            &["plugins", ".bss.x", ".rodata.x", ".data.x"]
        };
        set_section(&mut data, rng.choice(names).unwrap());
    }
    data
}

/// Our object and cranelift-object's. An odd seed turns the options on, and an even one off.
fn both(triple: &str, seed: u64) -> [Vec<u8>; 2] {
    let (is_on, is_elf) = (seed % 2 == 1, triple.contains("linux"));
    let mut ours = builder(isa_for(triple), "unit");
    let mut theirs =
        cranelift_object::ObjectBuilder::new(isa_for(triple), "unit", default_libcall_names())
            .unwrap();
    if is_on || is_elf {
        ours.per_function_section(is_on).per_data_object_section(is_on);
        theirs.per_function_section(is_on).per_data_object_section(is_on);
    }
    if is_elf {
        ours.probes(false).unwind_info(false);
    }
    // On Mach-O, cranelift-object's unwind entries crash ld64.lld, and ours differ.
    #[cfg(not(any(cranelift = "0.130", cranelift = "0.131", cranelift = "0.132")))]
    if triple.contains("windows") && seed.is_multiple_of(3) {
        ours.unwind_info(true);
        theirs.unwind_info(true);
    }
    let (mut ours, mut theirs) =
        (ObjectModule::new(ours), cranelift_object::ObjectModule::new(theirs));
    populate(&mut ours, seed);
    populate(&mut theirs, seed);
    [ours.finish().emit().unwrap(), theirs.finish().emit().unwrap()]
}

#[test]
fn mach_o_and_coff_are_the_same_bytes() {
    for triple in OTHER_FORMATS {
        for seed in 0..SEEDS {
            let [ours, theirs] = both(triple, seed);
            assert!(ours == theirs, "{triple}, seed {seed}");
        }
    }
}

#[test]
fn elf_has_the_same_symbols_bytes_and_relocations() {
    for architecture in ARCHITECTURES {
        for seed in 0..SEEDS {
            let objects = both(&format!("{architecture}-unknown-linux-gnu"), seed);
            let [ours, theirs] = objects.map(|bytes| describe(&bytes, &mut BTreeSet::new()));
            assert!(ours.keys().eq(theirs.keys()), "{architecture}, seed {seed}");
            for ((name, ours), theirs) in ours.iter().zip(theirs.values()) {
                let [ours, theirs] = [ours, theirs].map(|it| split_alignment(it));
                similar_asserts::assert_eq!(
                    ours.0,
                    theirs.0,
                    "{architecture}, seed {seed}: {name}"
                );
                assert!(ours.1 >= theirs.1, "{architecture}, seed {seed}: {name}");
            }
        }
    }
}

/// A symbol's description without its section's alignment, and that alignment. Ours may be larger,
/// where items share a section.
fn split_alignment(description: &str) -> (String, u64) {
    let Some((before, after)) = description.split_once(" aligned ") else {
        return (description.to_owned(), 0);
    };
    let (alignment, after) = after.split_once(':').unwrap();
    (format!("{before}{after}"), alignment.parse().unwrap())
}
