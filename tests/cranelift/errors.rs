//! Misuse gives an error that names the item, and unusual use gives the right symbols.

use object::{Object, ObjectComdat, ObjectSection, ObjectSymbol};
use probelf::cranelift::codegen::binemit::Reloc;
use probelf::cranelift::codegen::{Context, isa, settings};
use probelf::cranelift::module::{
    DataDescription, FuncId, Linkage, Module, ModuleReloc, ModuleRelocTarget, ModuleResult,
    default_libcall_names,
};
use probelf::cranelift::{Numbering, ObjectBuilder, ObjectModule};

use crate::harness::{self, *};
use crate::support::assert_contains;

const EMPTY: &str = "function %f() {\nblock0:\nreturn\n}";

fn calling(callee: &str) -> String {
    format!("function %caller() {{\nfn0 = colocated {callee}()\nblock0:\ncall fn0()\nreturn\n}}")
}

#[allow(clippy::result_large_err, reason = "the type is Cranelift's")]
fn try_add(module: &mut ObjectModule, linkage: Linkage, clif: &str) -> ModuleResult<()> {
    let function = parse(clif);
    let id = declare(module, linkage, &function);
    module.define_function(id, &mut Context::for_function(function))
}

#[track_caller]
fn assert_refused<T>(result: ModuleResult<T>, message: &str) {
    assert_contains(&result.err().expect("it should fail").to_string(), message);
}

#[test]
fn a_format_that_cranelift_object_lacks_is_refused() {
    let flags = settings::Flags::new(settings::builder());
    let isa = isa::lookup_by_name("x86_64-unknown-none-xcoff").unwrap().finish(flags).unwrap();
    assert_refused(ObjectBuilder::new(isa, "unit", default_libcall_names()), "binary format xcoff");
}

#[test]
fn a_bad_function_is_refused_and_leaves_the_module_usable() {
    let module = &mut host_module("unit");
    assert_refused(try_add(module, Linkage::Import, EMPTY), "declared as an import: f");
    assert_refused(try_add(module, Linkage::Export, "function %f() {\nblock0:\n}"), "Verifier");
    try_add(module, Linkage::Export, EMPTY).unwrap();
    assert_refused(
        try_add(module, Linkage::Export, EMPTY),
        "Duplicate definition of identifier: f",
    );
    for callee in ["u0:9", "u7:0", "%text"] {
        let message = format!("function `caller`: it refers to `{callee}`, which is not declared");
        assert_refused(try_add(module, Linkage::Export, &calling(callee)), &message);
    }
    try_add(module, Linkage::Export, &calling("u0:0")).unwrap();

    let (foreign, id) =
        (FuncId::from_u32(9), declare(module, Linkage::Local, &parse("function %g() {}")));
    assert_refused(module.define_function_bytes(foreign, 1, &[], &[]), "Undeclared identifier");
    assert_refused(module.define_function_bytes(id, 3, &[], &[]), "function `g`: alignment 3");
    let call = ModuleReloc { offset: 0, kind: Reloc::Arm64Call, name: id.into(), addend: 0 };
    assert_refused(module.define_function_bytes(id, 1, &[0; 4], &[call]), "Arm64Call at offset 0");
    assert_refused(module.declare_function("a\0b", Linkage::Local, &signature("()")), "NUL");
}

#[test]
fn bad_data_is_refused() {
    let mut module = host_module("unit");
    let id = module.declare_data("d", Linkage::Export, true, false).unwrap();
    assert_refused(module.define_data(id, &DataDescription::new()), "data `d`: it has no contents");
    assert_refused(
        module.declare_data("d", Linkage::Export, true, true),
        "thread-local and as not",
    );
    assert_refused(
        module.finish().emit(),
        "`d`: it is declared with Export linkage but never defined",
    );
}

#[test]
fn a_local_function_needs_a_body_only_if_it_is_used() {
    let module = |is_called| {
        let mut module = host_module("unit");
        declare(&mut module, Linkage::Local, &parse(EMPTY));
        if is_called {
            add(&mut module, Linkage::Export, &calling("u0:0"));
        }
        module.finish()
    };
    assert_refused(module(false).code_size(FuncId::from_u32(0)), "`f`: it is not defined");
    module(false).emit().unwrap();
    let mut written = Vec::new();
    assert_refused(module(true).write(&mut written), "function `f`: it is declared with Local");
    assert!(written.is_empty());
}

#[test]
fn groups_tables_and_numberings_must_come_in_order() {
    let mut module = host_module("unit");
    let id = declare(&mut module, Linkage::Local, &parse(EMPTY));
    let mut table = DataDescription::new();
    table.define_zeroinit(4);
    assert_refused(module.set_function_comdat(id, "f"), "function `f`: it is local");
    assert_refused(module.define_exception_table(id, id, &table), "it has no unwind entry");
    define(&mut module, id, parse(EMPTY));
    assert_refused(module.set_function_comdat(id, "group"), "must be set before it is defined");
    module.define_exception_table(id, id, &table).unwrap();
    assert_refused(module.define_exception_table(id, id, &table), "has an exception table already");

    let id = declare(&mut module, Linkage::Local, &parse(&calling("u0:0")));
    let [mut one, mut other] = [parse(&calling("u0:0")), parse(EMPTY)];
    let numbering = Numbering::of(&one);
    assert_refused(module.set_numbering(id, &mut other, &numbering), "not a call in the function");
    module.set_numbering(id, &mut one, &numbering).unwrap();
    let numbering = Numbering::of(&other);
    assert_refused(module.set_numbering(id, &mut other, &numbering), "numbered differently before");
}

/// With unique names, declares `f` with each linkage in turn, calling it after the first and
/// defining it after the one marked. Returns its symbols' names, a `*` marking a global one.
fn names_after(linkages: &[(Linkage, bool)]) -> Vec<String> {
    let mut builder = builder(harness::isa(HOST, &[]), "unit");
    builder.unique_local_names(true);
    let mut module = ObjectModule::new(builder);
    for (step, &(linkage, defines)) in linkages.iter().enumerate() {
        let id = declare(&mut module, linkage, &parse(EMPTY));
        if step == 0 {
            add(&mut module, Linkage::Export, &calling("u0:0"));
        }
        if defines {
            define(&mut module, id, parse(EMPTY));
        }
    }
    let bytes = module.finish().emit().unwrap();
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes).unwrap();
    assert!(file.symbols().all(|symbol| !symbol.is_undefined()), "{linkages:?}");
    let symbols = file.symbols().filter(|symbol| symbol.name().unwrap().starts_with('f'));
    let mut names = Vec::from_iter(symbols.map(|symbol| {
        let name = symbol.name().unwrap().trim_end_matches(|it: char| it.is_ascii_digit());
        format!("{name}{}", if symbol.is_global() { "*" } else { "" })
    }));
    names.sort();
    names
}

#[test]
fn a_unique_name_follows_changes_of_linkage() {
    use Linkage::{Export, Import, Local};
    assert_eq!(names_after(&[(Local, true), (Import, false)]), ["f.__uniq."]);
    assert_eq!(names_after(&[(Import, false), (Export, true)]), ["f*"]);
    assert_eq!(names_after(&[(Import, false), (Local, true)]), ["f", "f.__uniq."]);
    for linkages in [
        &[(Local, false), (Export, true)][..],
        &[(Local, true), (Export, false)],
        &[(Import, false), (Local, true), (Export, false)],
        &[(Import, false), (Local, false), (Export, true)],
    ] {
        assert_eq!(names_after(linkages), ["f*", "f.__uniq."], "{linkages:?}");
    }
}

#[test]
fn zeros_with_a_pointer_or_a_section_are_stored() {
    let mut module = host_module("unit");
    let function = add(&mut module, Linkage::Local, EMPTY);
    let mut zeros = DataDescription::new();
    zeros.define_zeroinit(8);
    let (mut pointer, mut placed) = (zeros.clone(), zeros);
    let function = module.declare_func_in_data(function, &mut pointer);
    pointer.write_function_addr(0, function);
    set_section(&mut placed, "mine");
    for (name, description) in [("pointer", pointer), ("placed", placed)] {
        let id = module.declare_data(name, Linkage::Export, true, false).unwrap();
        module.define_data(id, &description).unwrap();
    }
    let bytes = module.finish().emit().unwrap();
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes).unwrap();
    for (name, relocations) in [(".data.pointer", 1), ("mine", 0)] {
        let section = file.section_by_name(name).unwrap();
        assert_eq!(
            (section.data().unwrap(), section.relocations().count()),
            (&[0; 8][..], relocations)
        );
    }
}

#[test]
fn an_exception_table_with_pointers_is_writable_and_in_its_function_s_group() {
    let mut module = host_module("unit");
    let id = declare(&mut module, Linkage::Export, &parse(EMPTY));
    module.set_function_comdat(id, "f").unwrap();
    define(&mut module, id, parse(EMPTY));
    let mut table = DataDescription::new();
    table.define_zeroinit(8);
    let handler = table.import_function(ModuleRelocTarget::FunctionOffset(id, 4));
    table.write_function_addr(0, handler);
    module.define_exception_table(id, id, &table).unwrap();

    let bytes = module.finish().emit().unwrap();
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes).unwrap();
    let table = file.section_by_name(".data.rel.ro.personality.gcc_except_table.f").unwrap();
    assert_eq!(table.kind(), object::SectionKind::Data);
    assert_eq!(Vec::from_iter(table.relocations().map(|(_, it)| it.addend())), [4]);
    let group = file.comdats().find(|group| group.name() == Ok("f")).unwrap();
    assert!(group.sections().any(|member| member == table.index()));
}
