//! Adds data objects and exception tables to the object.

use super::error::{Problem, backend};
use super::object_module::ObjectModule;
use super::prelude::*;
use super::unwind::ExceptionTable;
use crate::write::sections::SectionChoice;
use crate::write::{Data, DataKind, Symbol};
use differences::custom_section;

impl ObjectModule {
    pub(super) fn add_data(&mut self, id: DataId, from: &DataDescription) -> ModuleResult<()> {
        let item = FuncOrDataId::Data(id);
        let symbol = self.items.definable(item)?;
        if let Some(recording) = &mut self.recording {
            return recording.define_data(&mut self.items, id, from, self.config.format);
        }
        let mut data = self.contents(item, symbol, from)?;

        let declaration = self.items.declarations.get_data_decl(id);
        let kind = kind_of(from, declaration.writable, declaration.tls);
        data.kind(kind);
        let group = self.items.data[id].group;
        let custom = custom_section(from).map(|name| (name, (!from.used).then_some((kind, group))));
        if let Some((name, sort)) = custom {
            // An item joins the one before it if they are of a sort, and otherwise starts another
            // section of the same name. Linkers join those in order, so the items keep theirs.
            let alike = self.custom_sections.get(name).filter(|it| sort.is_some() && sort == it.0);
            let choice = alike.map_or(SectionChoice::OwnNamed, |it| SectionChoice::Beside(it.1));
            data.choose_section(choice, name);
        } else if !self.config.per_data_object_section && !from.used && group.is_none() {
            data.choose_section(SectionChoice::Common, "");
        }
        let offset = self.object.add_data(&data).map_err(backend)?;
        if let Some((name, sort)) = custom {
            self.custom_sections.insert(name.to_owned(), (sort, self.items.data[id].symbol));
        }
        self.items.set_defined(item, offset, from.init.size())
    }

    /// Gives a defined function its exception table, which the unwinder passes to the function
    /// `personality`. A linker keeps or drops the table with the function's code.
    ///
    /// The personality function decides the table's format. For the code offsets that go in it,
    /// read the `call_sites` of `Context::compiled_code` after defining the function.
    ///
    /// # Errors
    ///
    /// If the function has no `.eh_frame` entry or has a table already, or the object is not ELF.
    pub fn define_exception_table(
        &mut self,
        function: FuncId,
        personality: FuncId,
        table: &DataDescription,
    ) -> ModuleResult<()> {
        let item = FuncOrDataId::Func(function);
        self.config.format.require_elf("`define_exception_table` is")?;
        self.items.get(item)?;
        self.unwind.check_lacks_table(function).map_err(|it| self.items.blame(item, it))?;
        self.items.reference(FuncOrDataId::Func(personality))?;

        let name = format!(".Lexception{}", function.as_u32());
        let symbol = self.object.distinct_symbol(&name).map_err(backend)?;
        let mut data = self.contents(item, symbol.into(), table)?;
        data.exception_table_of(self.items.functions[function].symbol);
        self.object.add_data(&data).map_err(backend)?;
        self.unwind.set_table(function, ExceptionTable { table: symbol, personality });
        Ok(())
    }

    /// Builds a data item with the bytes and relocations of `description`, in the group of `owner`.
    /// The caller still has to choose its kind and section.
    fn contents(
        &mut self,
        owner: FuncOrDataId,
        symbol: Symbol,
        description: &DataDescription,
    ) -> ModuleResult<Data> {
        let mut data = Data::new(symbol);
        match &description.init {
            Init::Uninitialized => return Err(self.items.blame(owner, Problem::Uninitialized)),
            Init::Zeros { size } => data.zeros(*size as u64),
            Init::Bytes { contents } => data.bytes(contents),
        };
        let pointer = if self.config.isa.pointer_bytes() == 4 { Reloc::Abs4 } else { Reloc::Abs8 };
        for relocation in description.all_relocs(pointer) {
            data.relocation(self.relocation(owner, &relocation)?);
        }
        data.align(description.align.unwrap_or(1).max(self.config.isa.symbol_alignment()));
        if let Some(group) = self.items.get(owner)?.group {
            data.group(group);
        }
        if description.used {
            data.retain();
        }
        Ok(data)
    }
}

fn has_relocations(description: &DataDescription) -> bool {
    !description.function_relocs.is_empty() || !description.data_relocs.is_empty()
}

/// Chooses the kind of data. Zeros go in a section such as `.bss`, which stores no bytes, only if
/// they have neither relocations nor a custom section.
fn kind_of(description: &DataDescription, writable: bool, tls: bool) -> DataKind {
    let relocated = has_relocations(description);
    let zero_filled = matches!(description.init, Init::Zeros { .. })
        && !relocated
        && custom_section(description).is_none();
    match (tls, zero_filled) {
        (true, true) => DataKind::ThreadLocalZeroFilled,
        (true, false) => DataKind::ThreadLocal,
        (false, true) => DataKind::ZeroFilled,
        (false, false) if writable => DataKind::Writable,
        (false, false) if relocated => DataKind::RelocatedReadOnly,
        (false, false) => DataKind::ReadOnly,
    }
}
