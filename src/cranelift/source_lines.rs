//! Gives a front end the inline stacks of its code, or the DWARF that describes them.

use gimli::write::DwarfUnit;

use super::addresses::function_address;
use super::error::{Problem, backend};
use super::file_format::FileFormat;
use super::items::Items;
use super::locations::{InlineFrame, InlineStack, Locations};
use super::object_module::ObjectModule;
use super::prelude::*;
use super::product::ObjectProduct;
use super::profile_names::{self, LocalNames};
use crate::util::hash::Map;
use crate::write::dwarf::{InlinedCall, Position, Row, SourceLines, SourceUnit, Subprogram};

/// # Source lines
impl ObjectModule {
    /// Gives the object DWARF line tables and subprograms, with frames for inlined code. The machine
    /// code stays as it would be.
    ///
    /// `locate` turns a source location of a function into a position. It is asked with `None` for
    /// that of the function's heading. It runs in [`finish`](Self::finish), and a position that DWARF
    /// cannot hold is reported when the product is written.
    ///
    /// ```
    /// use probelf::dwarf::{Position, SourceUnit};
    /// # use probelf::cranelift::codegen::{Context, isa, settings};
    /// # use probelf::cranelift::module::{Linkage, Module, default_libcall_names};
    /// # use probelf::cranelift::{ObjectBuilder, ObjectModule};
    /// # let flags = settings::Flags::new(settings::builder());
    /// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// # let mut module = ObjectModule::new(ObjectBuilder::new(isa, "a.c", default_libcall_names())?);
    ///
    /// // This front end's locations are line numbers.
    /// module.set_source_lines(SourceUnit::new("a.c"), |_, location| {
    ///     Some(Position::new("a.c", location?.bits(), 0))
    /// })?;
    ///
    /// let body = cranelift_reader::parse_functions("function %f() { block0: @2 return }")?.remove(0);
    /// let id = module.declare_function("f", Linkage::Export, &body.signature)?;
    /// module.define_function(id, &mut Context::for_function(body))?;
    /// assert!(module.finish().emit()?.windows(11).any(|it| it == b".debug_line"));
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`keep_inline_stacks`](Self::keep_inline_stacks).
    pub fn set_source_lines(
        &mut self,
        unit: SourceUnit,
        locate: impl FnMut(FuncId, Option<SourceLoc>) -> Option<Position> + Send + Sync + 'static,
    ) -> ModuleResult<()> {
        self.keep_inline_stacks()?;
        self.last_step = Some(Box::new(move |product| {
            product.add_dwarf(&mut product.source_lines(&unit, locate)?)
        }));
        Ok(())
    }

    /// Has the module remember where each instruction came from, also through inlining. This is for
    /// a front end that writes DWARF of its own, from [`inline_stacks`](Self::inline_stacks) or
    /// [`ObjectProduct::source_lines`]. The machine code stays as it would be.
    ///
    /// # Errors
    ///
    /// If the first call comes after a function has been defined.
    pub fn keep_inline_stacks(&mut self) -> ModuleResult<()> {
        if self.locations.is_none() {
            let mut functions = self.items.functions.iter();
            if let Some((id, _)) = functions.find(|(_, item)| item.definition.is_some()) {
                return Err(self.items.blame(FuncOrDataId::Func(id), Problem::DefinedBeforeStacks));
            }
            self.locations = Some(SecondaryMap::new());
        }
        Ok(())
    }

    /// The inline stack of each stretch of a function's code. The stretches ascend, and cover it all.
    ///
    /// # Errors
    ///
    /// If the function is not defined, or the module does not [keep](Self::keep_inline_stacks) them.
    pub fn inline_stacks(&self, function: FuncId) -> ModuleResult<Vec<InlineStack>> {
        stacks_of(function, &self.items, self.locations.as_ref())
    }
}

/// # Source lines
///
/// These fail unless the module was told to [keep inline stacks](ObjectModule::keep_inline_stacks).
impl ObjectProduct {
    /// The same as [`ObjectModule::inline_stacks`].
    pub fn inline_stacks(&self, function: FuncId) -> ModuleResult<Vec<InlineStack>> {
        stacks_of(function, &self.items, self.locations.as_ref())
    }

    /// The unit that [`ObjectModule::set_source_lines`] would add. A front end can give it further
    /// entries, such as variables, and then pass it to [`add_dwarf`](Self::add_dwarf).
    ///
    /// # Errors
    ///
    /// If a source file has an empty name, or any name has a NUL.
    pub fn source_lines(
        &self,
        unit: &SourceUnit,
        mut locate: impl FnMut(FuncId, Option<SourceLoc>) -> Option<Position>,
    ) -> ModuleResult<DwarfUnit> {
        let mut lines = SourceLines::new(self.config.target, unit).map_err(backend)?;
        lines.has_lengths = self.format() == FileFormat::MachO;
        let mut subprograms = Map::default();
        for (id, _) in self.items.functions.iter().filter(|(_, item)| item.definition.is_some()) {
            let stacks = self.inline_stacks(id)?;
            for id in stacks.iter().flat_map(|it| &it.frames).map(|it| it.function).chain([id]) {
                self.items.function(id)?;
                subprograms.entry(id).or_insert_with(|| self.subprogram(id, locate(id, None)));
            }
            let is_prologue = |it: &&InlineStack| {
                it.offsets.start == 0 && matches!(*it.frames, [InlineFrame { location: None, .. }])
            };
            let body = stacks.iter().skip_while(is_prologue);
            let position = &mut |frame: &InlineFrame| locate(frame.function, Some(frame.location?));
            let rows = Vec::from_iter(body.map(|stack| row(stack, &subprograms, position)));
            let (start, size) = (function_address(id, 0), self.code_size(id)? as u32);
            lines.add_function(&subprograms[&id], start, size, &rows).map_err(backend)?;
        }
        Ok(lines.into_unit())
    }

    fn subprogram(&self, id: FuncId, heading: Option<Position>) -> Subprogram {
        let name = |naming| {
            profile_names::of_function(
                &self.items.declarations,
                id,
                self.config.unit_name(),
                naming,
            )
        };
        let mut subprogram = Subprogram::new(&name(LocalNames::Plain), heading);
        subprogram.is_local = self.items.linkage(FuncOrDataId::Func(id)) == Linkage::Local;
        match self.config.local_names {
            _ if !self.items.is_local(id) => {}
            naming @ LocalNames::Unique => subprogram.linkage_name = name(naming).into(),
            naming @ LocalNames::Both if self.config.probes => {
                subprogram.profile_name = Some(name(naming).into())
            }
            LocalNames::Both | LocalNames::Plain => {}
        }
        subprogram
    }
}

fn stacks_of(
    id: FuncId,
    items: &Items,
    all: Option<&SecondaryMap<FuncId, Locations>>,
) -> ModuleResult<Vec<InlineStack>> {
    let blame = |problem| items.blame(FuncOrDataId::Func(id), problem);
    let definition = items.function(id)?.definition.ok_or_else(|| blame(Problem::NotDefined))?;
    Ok(all.ok_or_else(|| blame(Problem::StacksNotKept))?[id].stacks(id, definition.size as u32))
}

fn row<'a>(
    InlineStack { offsets, frames }: &InlineStack,
    subprograms: &'a Map<FuncId, Subprogram>,
    position: &mut impl FnMut(&InlineFrame) -> Option<Position>,
) -> Row<'a> {
    let mut row = Row::new(offsets.start, frames.last().and_then(&mut *position));
    row.inlined.extend(frames.windows(2).map(|pair| InlinedCall {
        callee: &subprograms[&pair[1].function],
        position: position(&pair[0]),
    }));
    row
}
