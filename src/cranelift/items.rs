//! Ties Cranelift's declarations of functions and data to symbols, linkage and groups.
//!
//! Cranelift lets a name be declared many times, and merges the linkages. An item can thus be
//! imported at first and local later, or be exported after it was defined as local. But we write
//! each definition into the object at once, with the linkage known at the time. So
//! [`Items::finish`] corrects every symbol at the end, and adds the undefined ones.
//!
//! With `unique_local_names(true)`, a change of linkage also changes a function's name, between `f` and
//! `f.__uniq.<hash>`. It may then need both names, one as an alias of the other:
//!
//! - `f` is declared local, called, exported, and then defined. Its symbol is `f`, but the call
//!   already refers to `f.__uniq.<hash>`, which becomes a local alias.
//! - `f` is declared local, defined, and then exported. Its symbol stays `f.__uniq.<hash>`, the
//!   name that its probes use, and `f` becomes an exported alias.

use std::borrow::Cow;

use super::error::{Problem, backend};
use super::prelude::*;
use crate::write::{Binding, Definition, Group, Object, Symbol, SymbolId, SymbolKind, Visibility};
use codegen::entity::PrimaryMap;

/// A declared function or data object.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub symbol: SymbolId,
    /// The function's second name, if a change of linkage left it needing two. Of its plain name
    /// and its unique name, this is the one that `symbol` is not.
    pub other_name: Option<SymbolId>,
    /// A local name for the function's body, if some code needs one.
    body_label: Option<SymbolId>,
    pub group: Option<Group>,
    /// Whether a relocation or an unwind entry refers to it.
    pub referenced: bool,
    pub definition: Option<Defined>,
}

/// What is known of an item once it is in the object.
#[derive(Clone, Copy)]
pub(super) struct Defined {
    /// The linkage that it was defined with. A later declaration may still make it more visible.
    pub linkage: Linkage,
    /// Where it starts in its section.
    pub offset: u64,
    pub size: u64,
}

impl Item {
    pub fn new(symbol: SymbolId) -> Self {
        Self {
            symbol,
            other_name: None,
            body_label: None,
            group: None,
            referenced: false,
            definition: None,
        }
    }

    /// Translates a linkage to ELF. A comdat definition is weak, as in C++, so that it can also be
    /// linked with a definition that is in no group.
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

/// Everything that the module has declared. `functions` and `data` have an entry for each
/// declaration in `declarations`, under the same id.
#[derive(Default)]
pub(super) struct Items {
    pub declarations: ModuleDeclarations,
    pub functions: PrimaryMap<FuncId, Item>,
    pub data: PrimaryMap<DataId, Item>,
}

impl Items {
    /// Looks up an item. It fails if this module never gave out `id`.
    pub fn get(&self, id: FuncOrDataId) -> ModuleResult<&Item> {
        match id {
            FuncOrDataId::Func(id) => self.functions.get(id).ok_or_else(|| undeclared(id)),
            FuncOrDataId::Data(id) => self.data.get(id).ok_or_else(|| undeclared(id)),
        }
    }

    fn get_mut(&mut self, id: FuncOrDataId) -> ModuleResult<&mut Item> {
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

    pub fn is_thread_local(&self, id: FuncOrDataId) -> bool {
        matches!(id, FuncOrDataId::Data(id) if self.declarations.get_data_decl(id).tls)
    }

    /// Whether a function counts as local for its name in profiles. Once it is defined, later
    /// declarations do not change the answer.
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

    /// Makes an error that names the item.
    pub fn blame(&self, id: FuncOrDataId, problem: Problem) -> ModuleError {
        let kind = if matches!(id, FuncOrDataId::Func(_)) { "function" } else { "data" };
        problem.in_item(kind, &self.name(id))
    }

    /// The symbol to define the item with. It fails if the item is imported or already defined.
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

    /// Records that something refers to an item, and returns the item's symbol.
    pub fn reference(&mut self, id: FuncOrDataId) -> ModuleResult<SymbolId> {
        let item = self.get_mut(id)?;
        item.referenced = true;
        Ok(item.symbol)
    }

    pub fn set_defined(&mut self, id: FuncOrDataId, offset: u64, size: usize) -> ModuleResult<()> {
        let linkage = self.linkage(id);
        self.get_mut(id)?.definition = Some(Defined { linkage, offset, size: size as u64 });
        Ok(())
    }

    /// A symbol that is always the body of `id` in this object.
    pub fn body_label(&mut self, id: FuncId, object: &mut Object) -> ModuleResult<SymbolId> {
        let item = self.get_mut(FuncOrDataId::Func(id))?;
        if let Some(label) = item.body_label {
            return Ok(label);
        }
        let label = object.distinct_symbol(&format!(".Lbody{}", id.as_u32())).map_err(backend)?;
        Ok(*item.body_label.insert(label))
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
        // Another unit may have an unrelated local item of the same name. The linker would keep
        // only one of the two groups, and references to the dropped item cannot reach the other.
        if self.linkage(id) == Linkage::Local && self.name(id) == signature {
            return Err(self.blame(id, Problem::LocalComdat));
        }
        self.get_mut(id)?.group = Some(Group::Comdat(object.symbol(signature).map_err(backend)?));
        Ok(())
    }

    /// Fails if an item lacks the definition that its linkage requires. A local one that nothing
    /// refers to, such as a function that was inlined at every call, needs none.
    pub fn check_defined(&self) -> ModuleResult<()> {
        for (id, item) in self.iter().filter(|(_, item)| item.definition.is_none()) {
            let linkage = self.linkage(id);
            let is_unneeded = linkage == Linkage::Local && !item.referenced;
            if !is_unneeded && (linkage.requires_definition() || item.other_name.is_some()) {
                return Err(self.blame(id, Problem::NeverDefined(linkage)));
            }
        }
        Ok(())
    }

    /// The functions, and then the data.
    pub fn iter(&self) -> impl Iterator<Item = (FuncOrDataId, &Item)> {
        let functions = self.functions.iter().map(|(id, item)| (FuncOrDataId::Func(id), item));
        functions.chain(self.data.iter().map(|(id, item)| (FuncOrDataId::Data(id), item)))
    }

    /// Gives every symbol its final linkage, and adds those that are only declared as undefined.
    pub fn finish(&self, object: &mut Object) -> ModuleResult<()> {
        self.check_defined()?;
        self.iter().try_for_each(|(id, item)| self.finish_item(id, item, object))
    }

    fn finish_item(&self, id: FuncOrDataId, item: &Item, object: &mut Object) -> ModuleResult<()> {
        let linkage = self.linkage(id);
        let Some(defined) = item.definition else {
            if linkage == Linkage::Local {
                return Ok(());
            }
            let kind = if self.is_thread_local(id) { SymbolKind::Tls } else { SymbolKind::NoType };
            let symbol = item.with_linkage(item.symbol, linkage).kind(kind);
            return object.add_symbol(symbol, Definition::Undefined).map_err(backend);
        };

        let was_exported_late = defined.linkage == Linkage::Local && linkage != Linkage::Local;
        // A name that serves only references has no type or size, so that profilers do not take it
        // for a function.
        let label = |id| item.with_linkage(id, Linkage::Local).kind(SymbolKind::NoType).size(0);
        let alias = match item.other_name {
            Some(plain) if was_exported_late => Some(item.with_linkage(plain, linkage)),
            former => {
                let (binding, visibility) = item.binding_and_visibility(linkage);
                object.set_linkage(item.symbol, binding, visibility).map_err(backend)?;
                former.map(label)
            }
        };
        let mut aliases = alias.into_iter().chain(item.body_label.map(label));
        aliases
            .try_for_each(|it| object.add_symbol(it, Definition::Alias(item.symbol)))
            .map_err(backend)
    }
}

fn undeclared(id: impl std::fmt::Display) -> ModuleError {
    ModuleError::Undeclared(id.to_string())
}
