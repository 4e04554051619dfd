//! What the builder refuses, and in what words.

use probelf::*;

/// Lets `spoil` change an eight-byte function `f`, which must then be refused without a trace.
#[track_caller]
fn refused(target: Target, message: &str, spoil: impl FnOnce(&mut Function, &mut Object)) {
    let mut object = Object::new(target);
    let mut function = Function::new(object.symbol("f").unwrap());
    function.code(&[0; 8]).cfg_hash(CfgHash(1));
    spoil(&mut function, &mut object);
    let before = object.to_bytes().unwrap();
    assert_eq!(
        object.add_function(&function).unwrap_err().to_string(),
        format!("function `f`: {message}")
    );
    assert_eq!(object.to_bytes().unwrap(), before);
}

fn relocation(object: &Object, offset: u32, name: &str, addend: i64) -> Relocation {
    Relocation::new(offset, object.target().relocation(name).unwrap(), Reference::None, addend)
}

const X86: Target = Target::X86_64;

#[test]
fn things_outside_their_code() {
    refused(X86, "a probe at offset 9 is outside its 8 bytes of code", |f, _| {
        f.probe(Probe::block(1, 8)).probe(Probe::block(2, 9));
    });
    refused(X86, "a relocation at offset 5 reaches outside its 8 bytes", |f, object| {
        f.relocation(relocation(object, 4, "R_X86_64_PC32", 0)).relocation(relocation(
            object,
            5,
            "R_X86_64_PC32",
            0,
        ));
    });
    refused(X86, "the symbol `l` at offset 9 is outside its 8 bytes", |f, object| {
        f.label(9, object.symbol("l").unwrap());
    });
    refused(
        X86,
        "attached section `.t`: a relocation at offset 0 reaches outside its 0 bytes",
        |f, object| {
            let mut table = Section::new(".t");
            table.relocation(relocation(object, 0, "R_X86_64_8", 0));
            f.comdat().probe(Probe::block(1, 0)).attach(table);
        },
    );
}

#[test]
fn duplicate_definitions() {
    refused(X86, "`f` is already defined", |f, object| _ = object.add_function(f).unwrap());
    refused(X86, "`l` is already defined", |f, object| {
        let label = object.symbol("l").unwrap();
        f.label(0, label).label(1, label);
    });
    refused(X86, "the descriptor of `f` has CFG hash 0x2 already, not 0x1", |_, object| {
        object.add_descriptor("f", CfgHash(2)).unwrap();
    });
}

#[test]
fn bad_groups_and_sections() {
    refused(X86, "its group signature is empty", |f, object| {
        _ = f.group(Group::Comdat(object.symbol("").unwrap()))
    });
    refused(X86, "group `f` is asked for both as COMDAT and as not", |f, object| {
        let group = Group::Plain(object.symbol("f").unwrap());
        object.add_section(Section::new(".a").group(group)).unwrap();
        f.comdat();
    });
    refused(X86, "it asks for another group than that of section `.a`", |f, object| {
        f.comdat().in_section(object.add_section(&Section::new(".a")).unwrap());
    });
    refused(X86, "section `.a` exists with another type, flags or entry size", |f, object| {
        let symbol = object.symbol("d").unwrap();
        object.add_data(Data::new(symbol).section(".a").bytes(&[1])).unwrap();
        f.section(".a");
    });
    refused(X86, "offset 2 is within the 4 bytes that its section holds already", |f, object| {
        f.in_section(object.add_section(Section::new(".text.a").zeros(4)).unwrap()).offset(2);
    });
    refused(X86, "alignment 3 is not a power of two from 1 to 2147483648", |f, _| _ = f.align(3));
    refused(X86, "the name `.a\\0b` contains a NUL character", |f, _| _ = f.section(".a\0b"));
    refused(X86, "it uses a handle from another object", |f, _| {
        f.source(Object::new(X86).symbol("f").unwrap());
    });
}

#[test]
fn values_too_large_for_elf32() {
    refused(Target::RISCV32, "the addend of a relocation is too large for ELF32", |f, object| {
        f.relocation(relocation(object, 0, "R_RISCV_32", 1 << 32));
    });
    refused(Target::I686, "the type of a relocation is too large for ELF32", |f, _| {
        f.relocation(Relocation::new(0, RelocationType(256), Reference::None, 0));
    });
    let mut object = Object::new(Target::I686);
    let x = object.symbol("x").unwrap();
    let error = object.add_data(Data::new(x).zeros(1 << 32)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "data `x`: its section size, 0x100000000, is too large for ELF32"
    );
    let error = object.add_symbol(x, Definition::Absolute(1 << 32)).unwrap_err();
    assert_eq!(error.to_string(), "symbol `x`: its value, 0x100000000, is too large for ELF32");
}

#[test]
fn rel_addends_that_have_no_place() {
    for (kind, addend) in
        [("R_ARM_MOVW_ABS_NC", 1), ("R_ARM_CALL", 2), ("R_ARM_CALL", 1 << 25), ("R_ARM_ABS8", 256)]
    {
        let message = format!(
            "a REL relocation has no addend field, and {addend} cannot be stored in the bytes at offset 0; encode it there yourself"
        );
        refused(Target::ARM, &message, |f, object| {
            _ = f.relocation(relocation(object, 0, kind, addend))
        });
    }
}

#[test]
fn input_past_the_limits() {
    refused(X86, "a probe is inlined more than 1024 calls deep", |f, _| {
        f.inlined_probe(Probe::block(1, 0), &[Inlinee { function: Guid(1), call_site: 1 }; 1025]);
    });
    let message =
        "it takes the object past the limit of 134217728 bytes of padding and stored zeros";
    refused(X86, message, |f, _| _ = f.offset(1 << 40));
    refused(X86, message, |f, object| {
        f.in_section(object.add_section(Section::new(".text.a").zeros(1)).unwrap()).align(1 << 31);
    });
}

#[test]
fn counters_that_cannot_be_named() {
    let counted = |f: &mut Function, object: &mut Object, binding| {
        let symbol = object.symbol("f").unwrap();
        f.reset(Symbol::new(symbol).binding(binding))
            .counters(object.declare_counters(symbol, 1).unwrap());
    };
    refused(X86, "its counters need a CFG hash", |f, object| counted(f, object, Binding::Global));
    refused(X86, "the counters of a local function need the object's unit name", |f, object| {
        counted(f, object, Binding::Local);
        f.cfg_hash(CfgHash(1));
    });
}

#[test]
fn what_is_still_missing_at_the_end() {
    let written = |options: Options, finish: &dyn Fn(&mut Function, &mut Object)| {
        let mut object = Object::with_options(X86, options);
        let mut function = Function::new(object.symbol("f").unwrap());
        finish(function.code(&[0; 8]), &mut object);
        object.add_function(&function).unwrap();
        let mut bytes = Vec::new();
        let result = object.write(&mut bytes).map_err(|error| error.to_string());
        assert_eq!(result.is_err(), bytes.is_empty());
        result
    };
    let own_probe = |f: &mut Function, _: &mut Object| _ = f.probe(Probe::block(1, 0));
    assert_eq!(
        written(Options::default(), &own_probe).unwrap_err(),
        "function `f`: it has probes of `f`, which has no descriptor"
    );
    let mut lenient = Options::default();
    lenient.require_descriptors = false;
    written(lenient, &own_probe).unwrap();

    let through_a_caller = written(Options::default(), &|f, _| {
        let stack = [Guid(7), Guid::of("f")].map(|function| Inlinee { function, call_site: 2 });
        f.cfg_hash(CfgHash(1)).inlined_probe(Probe::block(1, 0), &stack);
    });
    assert_eq!(
        through_a_caller.unwrap_err(),
        "function `f`: it has probes of the function with GUID 7, which has no descriptor"
    );

    let dangling = written(Options::default(), &|f, object| {
        f.relocation(Relocation::new(
            0,
            RelocationType(1),
            SectionRef::of(object.symbol("g").unwrap()),
            0,
        ));
    });
    assert_eq!(
        dangling.unwrap_err(),
        "section `.text.f`: it needs `g` to be defined in this object"
    );
}

#[test]
fn names_and_targets() {
    let error = Object::new(X86).symbol("a\0\x1b").unwrap_err();
    assert_eq!(error.item(), "symbol `a\\0\\u{1b}`");
    for (name, reason) in [
        ("mips", "the architectures are x86_64,"),
        ("arm64-apple-macos", "apple does not use ELF"),
        ("x86_64-linux-gnux32", "32-bit ABIs"),
    ] {
        let message = name.parse::<Target>().unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("unsupported target `{name}`: {reason}")),
            "{message}"
        );
    }
}

#[test]
fn a_refused_item_leaves_no_distance_or_unwind_entry_behind() {
    refused(X86, "the symbol `l` at offset 99 is outside its 12 bytes", |f, object| {
        let [label, nowhere] = ["l", "nowhere"].map(|name| object.symbol(name).unwrap());
        f.assembler(object).distance(IntegerKind::U32, label, nowhere);
        f.unwind(Unwind::default().table(nowhere)).label(99, label);
    });
}

#[test]
fn an_exception_table_before_its_function() {
    let mut object = Object::new(X86);
    let [table, function] = ["t", "f"].map(|name| object.symbol(name).unwrap());
    let error = object.add_data(Data::new(table).exception_table_of(function)).unwrap_err();
    assert_eq!(error.to_string(), "data `t`: it needs `f` to be defined in this object");
}
