//! Mach-O and COFF, which cranelift-object writes for us.
//!
//! The module keeps its declarations and compiles its functions as it does for ELF, but only
//! *records* what it is given. When the product is written, the record is played to a module of
//! cranelift-object, in the same order, so the bytes are the same as if the front end had used that.
//!
//! It has to wait until then because of COFF comdats. Each needs a section of its own, and
//! cranelift-object must be told so before it takes its first item.

mod arm64_addresses;
mod comdat;
mod debug_sections;

use std::collections::HashSet;

use gimli::SectionId;
use gimli::write::RelocationTarget;

use super::addresses::item_of;
use super::builder::ObjectBuilder;
use super::error::{Problem, backend, catching};
use super::file_format::FileFormat;
use super::items::Items;
use super::prelude::{self, *};
use super::references::{declared_name, item_named};
use super::unwind::UnwindTable;
use crate::write::dwarf::PC_RELATIVE;
use crate::write::dwarf::serialize::Serialized;
use differences::custom_section;
use module::DataDeclaration;

/// What the front end did, in order.
enum Step {
    /// The first declaration of an item.
    Declare(FuncOrDataId),
    DefineFunction {
        id: FuncId,
        alignment: u64,
        code: Vec<u8>,
        relocations: Vec<ModuleReloc>,
    },
    DefineData(DataId, Box<DataDescription>),
}

/// The steps so far.
#[derive(Default)]
pub(super) struct Recording(Vec<Step>);

impl Recording {
    pub fn declare(&mut self, item: FuncOrDataId) {
        self.0.push(Step::Declare(item));
    }

    pub fn define_function(
        &mut self,
        items: &mut Items,
        id: FuncId,
        alignment: u64,
        code: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        set_defined(items, FuncOrDataId::Func(id), relocations, code.len())?;
        let (code, relocations) = (code.to_vec(), relocations.to_vec());
        self.0.push(Step::DefineFunction { id, alignment, code, relocations });
        Ok(())
    }

    pub fn define_data(
        &mut self,
        items: &mut Items,
        id: DataId,
        from: &DataDescription,
        format: FileFormat,
    ) -> ModuleResult<()> {
        let (item, mut description) = (FuncOrDataId::Data(id), Box::new(from.clone()));
        let relocations = Vec::from_iter(from.all_relocs(Reloc::Abs8));
        // cranelift-object would store no bytes for the first two, and so write a broken section.
        // COFF has no zero-filled section for thread-locals at all.
        let needs_bytes = custom_section(from).is_some()
            || !relocations.is_empty()
            || (format == FileFormat::Coff && items.is_thread_local(item));
        match from.init {
            Init::Uninitialized => return Err(items.blame(item, Problem::Uninitialized)),
            Init::Zeros { size } if needs_bytes => {
                description.init = Init::Bytes { contents: vec![0; size].into() }
            }
            _ => {}
        }
        set_defined(items, item, &relocations, from.init.size())?;
        self.0.push(Step::DefineData(id, description));
        Ok(())
    }

    pub fn emit(
        mut self,
        config: ObjectBuilder,
        items: &Items,
        mut debug: Vec<Serialized>,
        unwind: UnwindTable,
    ) -> ModuleResult<Vec<u8>> {
        let (format, order) = (config.format, config.target.byte_order());
        let mut covered = HashSet::new();
        if let Some(own) = debug.iter_mut().find(|it| it.id == SectionId::EhFrame) {
            let layout = own.frame_layout(order);
            // The module's entries come next, and a terminator would hide them.
            own.bytes.truncate(own.bytes.len() - layout.terminator);
            for relocation in own.relocations.iter().filter(|it| !layout.is_personality(it.offset))
            {
                if let RelocationTarget::Symbol(symbol) = relocation.target {
                    covered.insert(item_of(symbol));
                }
            }
        }
        // Mach-O's debug info holds an address within the object, where we can give only an offset
        // in the section. The two agree if the code comes first.
        if format == FileFormat::MachO && debug.iter().any(|it| it.id != SectionId::EhFrame) {
            self.0.sort_by_key(|step| matches!(step, Step::DefineData(..)));
        }
        // ld64.lld crashes on the absolute addresses that cranelift-object writes.
        let encoding = match format {
            FileFormat::MachO => PC_RELATIVE,
            _ => gimli::DW_EH_PE_absptr,
        };
        let table =
            unwind.for_other_formats(encoding, |id| covered.contains(&FuncOrDataId::Func(id)));
        let frames = Serialized::of_frames(&table, order);
        debug.push(frames.map_err(|error| Problem::Gimli(error).in_section(SectionId::EhFrame))?);

        let kept = self.used_coff_comdats(&config, items)?;
        // cranelift-object panics on a relocation that the format does not have.
        catching(|| {
            let mut product = self.play(config, items)?;
            debug_sections::add(&mut product, items, debug)?;
            comdat::apply(&mut product, items, format);
            comdat::keep(&mut product.object, &kept);
            product.emit().map_err(backend)
        })
    }

    fn used_coff_comdats(
        &self,
        config: &ObjectBuilder,
        items: &Items,
    ) -> ModuleResult<Vec<String>> {
        let is_gnu = config.isa.triple().environment.to_string() == "gnu";
        let mut names = Vec::new();
        for step in self.0.iter().filter(|_| config.format == FileFormat::Coff && !is_gnu) {
            let Step::DefineData(id, description) = step else { continue };
            let item = FuncOrDataId::Data(*id);
            let is_comdat =
                items.data[*id].group.is_some() && items.linkage(item) != Linkage::Local;
            if description.used && is_comdat {
                // A linker would read what follows a quote as further options.
                if items.name(item).contains('"') {
                    return Err(items.blame(item, Problem::QuoteInKeptName));
                }
                names.push(items.name(item).into_owned());
            }
        }
        Ok(names)
    }

    fn play(self, config: ObjectBuilder, items: &Items) -> ModuleResult<upstream::ObjectProduct> {
        let ObjectBuilder { isa, name, libcall_names, format, build_version, .. } = config;
        let is_coff = format == FileFormat::Coff;
        let mut addresses = arm64_addresses::Addresses::default();
        let has_function_groups = items.functions.values().any(|it| it.group.is_some());
        let has_data_groups = items.data.values().any(|it| it.group.is_some());
        let mut builder = upstream::ObjectBuilder::new(isa, name, libcall_names)?;
        builder
            .per_function_section(config.per_function_section || (is_coff && has_function_groups));
        builder.per_data_object_section(
            config.per_data_object_section || (is_coff && has_data_groups),
        );

        let mut module = upstream::ObjectModule::new(builder);
        for step in self.0 {
            match step {
                Step::Declare(item) => {
                    declare(&mut module, items, item, linkage_of(items, item, format)?)?
                }
                Step::DefineFunction { id, alignment, mut code, mut relocations } => {
                    if is_coff {
                        addresses.take(id, &mut code, &mut relocations, items);
                    }
                    module.define_function_bytes(id, alignment, &code, &relocations)?;
                }
                Step::DefineData(id, description) => {
                    module.define_data(id, &description)?;
                }
            }
        }
        let mut product = addresses.finish(module)?;
        if let Some(version) = build_version.filter(|_| !is_coff) {
            product.object.set_macho_build_version(version.for_upstream());
        }
        Ok(product)
    }
}

/// Notes that an item has `size` bytes, and that its relocations refer to others.
fn set_defined(
    items: &mut Items,
    item: FuncOrDataId,
    relocations: &[ModuleReloc],
    size: usize,
) -> ModuleResult<()> {
    for ModuleReloc { name, .. } in relocations {
        let target = match *name {
            ModuleRelocTarget::User { namespace, index } => {
                item_named(&UserExternalName::new(namespace, index))
            }
            ModuleRelocTarget::FunctionOffset(function, _) => Some(FuncOrDataId::Func(function)),
            ModuleRelocTarget::LibCall(_) | ModuleRelocTarget::KnownSymbol(_) => continue,
        };
        if target.is_none_or(|target| items.reference(target).is_err()) {
            return Err(items.blame(item, Problem::UnknownReference(name.to_string())));
        }
    }
    items.set_defined(item, 0, size)
}

/// The linkage to give cranelift-object.
fn linkage_of(items: &Items, id: FuncOrDataId, format: FileFormat) -> ModuleResult<Linkage> {
    let item = items.get(id)?;
    Ok(match items.linkage(id) {
        // It was inlined wherever it is called. An import that nothing uses does no harm.
        Linkage::Local if item.definition.is_none() => Linkage::Import,
        Linkage::Export | Linkage::Hidden
            if item.group.is_some() && format == FileFormat::MachO =>
        {
            Linkage::Preemptible
        }
        // A COFF comdat is already what lets there be several definitions.
        Linkage::Preemptible if item.group.is_some() && format == FileFormat::Coff => {
            Linkage::Export
        }
        linkage => linkage,
    })
}

/// Declares the item, which gets the same id as it has here.
fn declare(
    module: &mut impl Module,
    items: &Items,
    item: FuncOrDataId,
    linkage: Linkage,
) -> ModuleResult<()> {
    let name = items.name(item);
    let is_anonymous =
        linkage == Linkage::Local && declared_name(&items.declarations, item).is_none();
    match item {
        FuncOrDataId::Func(id) => {
            let signature = &items.declarations.get_function_decl(id).signature;
            if is_anonymous {
                module.declare_anonymous_function(signature).map(drop)
            } else {
                module.declare_function(&name, linkage, signature).map(drop)
            }
        }
        FuncOrDataId::Data(id) => {
            let &DataDeclaration { writable, tls, .. } = items.declarations.get_data_decl(id);
            if is_anonymous {
                module.declare_anonymous_data(writable, tls).map(drop)
            } else {
                module.declare_data(&name, linkage, writable, tls).map(drop)
            }
        }
    }
}

fn symbol_of(
    product: &upstream::ObjectProduct,
    item: FuncOrDataId,
) -> upstream::object::write::SymbolId {
    match item {
        FuncOrDataId::Func(id) => product.function_symbol(id),
        FuncOrDataId::Data(id) => product.data_symbol(id),
    }
}
