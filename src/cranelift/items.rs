//! Ties Cranelift's declarations of functions and data to symbols, linkage and groups.

use std::borrow::Cow;

use cranelift_codegen::entity::PrimaryMap;
use cranelift_module::{
    DataId, FuncId, FuncOrDataId, Linkage, ModuleDeclarations, ModuleError, ModuleResult,
};

use super::error::{Problem, backend};
use crate::write::{Binding, Definition, Group, Object, Symbol, SymbolId, SymbolKind, Visibility};

/// A declared function or data object.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub symbol: SymbolId,
    /// A local function's unique name, or its plain one: whichever `symbol` is not. It is known
    /// only if the linkage changed, when references may have been made to both.
    pub other_name: Option<SymbolId>,
    pub group: Option<Group>,
    pub referenced: bool,
    pub definition: Option<Defined>,
}

#[derive(Clone, Copy)]
pub(super) struct Defined {
    /// A later declaration may still widen it.
    pub linkage: Linkage,
    /// In its section.
    pub offset: u64,
    pub size: u64,
}

impl Item {
    pub fn new(symbol: SymbolId) -> Self {
        Self { symbol, other_name: None, group: None, referenced: false, definition: None }
    }

    /// A comdat definition is weak, as in C++, so that it also links with a plain one.
    fn binding_and_visibility(&self, linkage: Linkage) -> (Binding, Visibility) {
        let binding = match linkage {
            Linkage::Local => Binding::Local,
            Linkage::Preemptible => Binding::Weak,
            Linkage::Hidden | Linkage::Export if self.group.is_some() => Binding::Weak,
            Linkage::Hidden | Linkage::Export | Linkage::Import => Binding::Global,
        };
        (binding, if linkage == Linkage::Hidden { Visibility::Hidden } else { Visibility::Default })
    }

    fn with_linkage(&self, id: SymbolId, linkage: Linkage) -> Symbol {
        let (binding, visibility) = self.binding_and_visibility(linkage);
        Symbol::new(id).binding(binding).visibility(visibility)
    }
}

/// Everything declared. The three tables grow in step.
#[derive(Default)]
pub(super) struct Items {
    pub declarations: ModuleDeclarations,
    pub functions: PrimaryMap<FuncId, Item>,
    pub data: PrimaryMap<DataId, Item>,
}

impl Items {
    /// The item, unless `id` is from another module.
    pub fn get(&self, id: FuncOrDataId) -> ModuleResult<&Item> {
        match id {
            FuncOrDataId::Func(id) => self.functions.get(id).ok_or_else(|| undeclared(id)),
            FuncOrDataId::Data(id) => self.data.get(id).ok_or_else(|| undeclared(id)),
        }
    }

    pub fn get_mut(&mut self, id: FuncOrDataId) -> ModuleResult<&mut Item> {
        match id {
            FuncOrDataId::Func(id) => self.functions.get_mut(id).ok_or_else(|| undeclared(id)),
            FuncOrDataId::Data(id) => self.data.get_mut(id).ok_or_else(|| undeclared(id)),
        }
    }

    pub fn function(&self, id: FuncId) -> ModuleResult<&Item> {
        self.get(FuncOrDataId::Func(id))
    }

    pub fn linkage(&self, id: FuncOrDataId) -> Linkage {
        match id {
            FuncOrDataId::Func(id) => self.declarations.get_function_decl(id).linkage,
            FuncOrDataId::Data(id) => self.declarations.get_data_decl(id).linkage,
        }
    }

    /// Whether a function is local, or was when it was defined.
    pub fn is_local(&self, id: FuncId) -> bool {
        let defined = self.functions.get(id).and_then(|item| item.definition);
        defined.map_or_else(|| self.linkage(FuncOrDataId::Func(id)), |it| it.linkage)
            == Linkage::Local
    }

    /// The item's symbol, with the linkage declared so far.
    pub fn symbol(&self, id: FuncOrDataId) -> ModuleResult<Symbol> {
        let item = self.get(id)?;
        Ok(item.with_linkage(item.symbol, self.linkage(id)))
    }

    pub fn name(&self, id: FuncOrDataId) -> Cow<'_, str> {
        match id {
            FuncOrDataId::Func(id) => self.declarations.get_function_decl(id).linkage_name(id),
            FuncOrDataId::Data(id) => self.declarations.get_data_decl(id).linkage_name(id),
        }
    }

    pub fn blame(&self, id: FuncOrDataId, problem: Problem) -> ModuleError {
        let kind = if matches!(id, FuncOrDataId::Func(_)) { "function" } else { "data" };
        problem.in_item(kind, &self.name(id))
    }

    /// The symbol to define the item with, if it may be defined.
    pub fn definable(&self, id: FuncOrDataId) -> ModuleResult<Symbol> {
        let (item, linkage) = (self.get(id)?, self.linkage(id));
        if !linkage.is_definable() {
            Err(ModuleError::InvalidImportDefinition(self.name(id).into_owned()))
        } else if item.definition.is_some() {
            Err(ModuleError::DuplicateDefinition(self.name(id).into_owned()))
        } else {
            self.symbol(id)
        }
    }

    pub fn set_defined(&mut self, id: FuncOrDataId, offset: u64, size: usize) -> ModuleResult<()> {
        let linkage = self.linkage(id);
        self.get_mut(id)?.definition = Some(Defined { linkage, offset, size: size as u64 });
        Ok(())
    }

    pub fn set_comdat(
        &mut self,
        id: FuncOrDataId,
        signature: &str,
        object: &mut Object,
    ) -> ModuleResult<()> {
        if self.get(id)?.definition.is_some() {
            return Err(self.blame(id, Problem::ComdatAfterDefinition));
        }
        // The linker would drop it for an unrelated namesake, which its callers cannot reach.
        if self.linkage(id) == Linkage::Local && self.name(id) == signature {
            return Err(self.blame(id, Problem::LocalComdat));
        }
        self.get_mut(id)?.group = Some(Group::Comdat(object.symbol(signature).map_err(backend)?));
        Ok(())
    }

    /// Gives every symbol the linkage of its last declaration.
    pub fn finish(&self, object: &mut Object) -> ModuleResult<()> {
        for (id, item) in &self.functions {
            self.finish_item(FuncOrDataId::Func(id), item, SymbolKind::NoType, object)?;
        }
        for (id, item) in &self.data {
            let is_tls = self.declarations.get_data_decl(id).tls;
            let kind = if is_tls { SymbolKind::Tls } else { SymbolKind::NoType };
            self.finish_item(FuncOrDataId::Data(id), item, kind, object)?;
        }
        Ok(())
    }

    fn finish_item(
        &self,
        id: FuncOrDataId,
        item: &Item,
        undefined_kind: SymbolKind,
        object: &mut Object,
    ) -> ModuleResult<()> {
        let linkage = self.linkage(id);
        let Some(defined) = item.definition else {
            // A local function that was inlined at every call needs no body.
            if linkage == Linkage::Local && !item.referenced {
                return Ok(());
            }
            if linkage.requires_definition() || item.other_name.is_some() {
                return Err(self.blame(id, Problem::NeverDefined(linkage)));
            }
            let symbol = item.with_linkage(item.symbol, linkage).kind(undefined_kind);
            return object.add_symbol(symbol, Definition::Undefined).map_err(backend);
        };

        let was_exported_late = defined.linkage == Linkage::Local && linkage != Linkage::Local;
        let alias = match item.other_name {
            Some(plain) if was_exported_late => Some(item.with_linkage(plain, linkage)),
            former => {
                let (binding, visibility) = item.binding_and_visibility(linkage);
                object.set_linkage(item.symbol, binding, visibility).map_err(backend)?;
                // Only earlier references need it, so profilers must not take it for a function.
                former.map(|id| {
                    item.with_linkage(id, Linkage::Local).kind(SymbolKind::NoType).size(0)
                })
            }
        };
        let original = Definition::Alias(item.symbol);
        alias.map_or(Ok(()), |alias| object.add_symbol(alias, original)).map_err(backend)
    }
}

fn undeclared(id: impl std::fmt::Display) -> ModuleError {
    ModuleError::Undeclared(id.to_string())
}
