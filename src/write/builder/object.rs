//! [`Object`], with all of its public methods. The [`Builder`] inside it does the work.

use std::io;

use super::{Builder, Counters, Data, Finisher, Function, Reference, Section};
use crate::format::probe::CfgHash;
use crate::format::properties::Property;
use crate::format::target::Target;
use crate::write::error::Error;
use crate::write::options::Options;
use crate::write::output::Output;
use crate::write::symbols::{Binding, Definition, SectionId, Symbol, SymbolId, Visibility};

/// A relocatable object under construction. It is ELF, or XCOFF if the target is AIX.
///
/// Get handles from [`symbol`](Self::symbol), add [`Function`]s, [`Data`] and raw [`Section`]s,
/// then [`write`](Self::write) it. Sections appear in the order they are first needed, as in
/// LLVM's output, and the same calls always give the same bytes.
#[derive(Debug)]
pub struct Object {
    pub(in crate::write) builder: Builder,
    pub(super) finisher: Option<Box<dyn Finisher>>,
}

impl Object {
    /// An empty object with the default [`Options`].
    pub fn new(target: Target) -> Self {
        Self::with_options(target, Options::default())
    }

    /// An empty object.
    pub fn with_options(target: Target, options: Options) -> Self {
        Self { builder: Builder::new(target, options), finisher: None }
    }

    /// The target it is for.
    pub fn target(&self) -> Target {
        self.builder.target
    }

    /// Returns the handle of `name`, which is the same on every call.
    ///
    /// Each call looks the name up, so keep the handle if you will refer to it often. A name that
    /// ends up neither defined nor referred to is not written.
    ///
    /// ```
    /// use probelf::{Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let puts = object.symbol("puts")?;
    /// assert_eq!(object.symbol("puts")?, puts);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name contains a NUL.
    #[inline]
    pub fn symbol(&mut self, name: &str) -> Result<SymbolId, Error> {
        let index =
            self.builder.symbols.intern(name).map_err(|cause| Error::new("symbol", name, cause))?;
        Ok(self.builder.symbols.handle(index))
    }

    /// Returns a new handle that differs from every other, even from those with the same name. Use
    /// it for local symbols, whose names may repeat.
    ///
    /// ```
    /// use probelf::{Function, Object, Target};
    ///
    /// // AArch64 marks each run of data among code with a local symbol called `$d`.
    /// let mut object = Object::new(Target::AARCH64);
    /// for name in ["foo", "bar"] {
    ///     let mut function = Function::new(object.symbol(name)?);
    ///     function.code(&0xd65f_03c0_u32.to_le_bytes()).code(&[1, 2, 3, 4]);
    ///     function.label(4, object.distinct_symbol("$d")?);
    ///     object.add_function(&function)?;
    /// }
    /// assert_ne!(object.distinct_symbol("$d")?, object.symbol("$d")?);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name contains a NUL.
    pub fn distinct_symbol(&mut self, name: &str) -> Result<SymbolId, Error> {
        let index = self
            .builder
            .symbols
            .add_distinct(name)
            .map_err(|cause| Error::new("symbol", name, cause))?;
        Ok(self.builder.symbols.handle(index))
    }

    /// Adds a function, with its probes, its descriptor and its attached sections, and returns its
    /// offset in its section.
    ///
    /// ```
    /// use probelf::{Function, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut function = Function::new(object.symbol("first")?);
    /// assert_eq!(object.add_function(function.section(".text").code(&[0xc3]))?, 0);
    ///
    /// // Functions are aligned to 16 bytes on x86-64.
    /// function.reset(object.symbol("second")?);
    /// assert_eq!(object.add_function(function.section(".text").code(&[0xc3]))?, 16);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the function is invalid, or conflicts with what the object holds. The object is then
    /// unchanged.
    pub fn add_function(&mut self, function: &Function) -> Result<u64, Error> {
        self.builder.add_function(function)
    }

    /// Adds a variable or constant, and returns its offset in its section.
    ///
    /// ```
    /// use probelf::{Data, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut data = Data::new(object.symbol("flag")?);
    /// assert_eq!(object.add_data(data.section(".data").bytes(&[1]))?, 0);
    ///
    /// data.reset(object.symbol("total")?);
    /// assert_eq!(object.add_data(data.section(".data").zeros(8).align(8))?, 8);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the item is invalid, or conflicts with what the object holds. The object is then
    /// unchanged.
    pub fn add_data(&mut self, data: &Data) -> Result<u64, Error> {
        self.builder.add_data(data)
    }

    /// Returns a handle for a section that will be added later, so that relocations can point to it
    /// before then. Pass the handle to [`Section::id`] when you make the section.
    ///
    /// ```
    /// use probelf::{Object, Relocation, Section, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let strings = object.declare_section()?;
    ///
    /// let mut info = Section::new(".debug_info");
    /// let offset = object.target().absolute32_relocation();
    /// object.add_section(info.zeros(4).relocation(Relocation::new(0, offset, strings, 0)))?;
    /// assert!(object.to_bytes().is_err()); // The declared section is still missing.
    ///
    /// object.add_section(Section::new(".debug_str").id(strings).bytes(b"main\0"))?;
    /// assert!(object.to_bytes().is_ok());
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Only if the object has reached [`limits::ITEMS`](crate::limits::ITEMS).
    pub fn declare_section(&mut self) -> Result<SectionId, Error> {
        self.builder.new_section_id().map_err(Error::in_object)
    }

    /// Adds a raw section, and returns a handle by which relocations and links can refer to it.
    ///
    /// ```
    /// use probelf::{Object, Section, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let table = object.add_section(Section::new(".rodata.table").bytes(&[1, 2, 3]))?;
    /// // A linker keeps or drops this section together with the table.
    /// object.add_section(Section::new(".table_size").link(table).bytes(&[3]))?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the section is invalid, or conflicts with what the object holds. The object is then
    /// unchanged.
    pub fn add_section(&mut self, section: &Section) -> Result<SectionId, Error> {
        self.builder.add_section(section)
    }

    /// Adds an undefined, absolute or common symbol, or an alias.
    ///
    /// ```
    /// use probelf::{Binding, Definition, Object, Symbol, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let hook = Symbol::new(object.symbol("hook")?).binding(Binding::Weak);
    /// object.add_symbol(hook, Definition::Undefined)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the symbol is defined already, or its attributes do not suit the definition.
    pub fn add_symbol(
        &mut self,
        symbol: impl Into<Symbol>,
        definition: Definition,
    ) -> Result<(), Error> {
        self.builder.add_symbol(symbol.into(), definition)
    }

    /// Changes the binding and visibility of a symbol that is already defined. This is for a front
    /// end that learns only after a definition that it is exported.
    ///
    /// ```
    /// use probelf::{Binding, Function, Object, Symbol, Target, Visibility};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let helper = object.symbol("helper")?;
    /// let mut function = Function::new(Symbol::new(helper).binding(Binding::Local));
    /// object.add_function(function.code(&[0xc3]))?;
    /// object.set_linkage(helper, Binding::Global, Visibility::Hidden)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the symbol is not defined in this object.
    pub fn set_linkage(
        &mut self,
        symbol: SymbolId,
        binding: Binding,
        visibility: Visibility,
    ) -> Result<(), Error> {
        self.builder.set_linkage(symbol, binding, visibility)
    }

    /// Adds the descriptor of a source function, which gives profilers its name and checksum.
    ///
    /// [`Function::cfg_hash`] adds a descriptor too, so you need this only for a function that
    /// exists only as inlined copies. Adding the same descriptor again does nothing.
    ///
    /// ```
    /// use probelf::{CfgHash, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// object.add_descriptor("inlined", CfgHash(7))?;
    /// object.add_descriptor("inlined", CfgHash(7))?;
    /// assert!(object.add_descriptor("inlined", CfgHash(8)).is_err());
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the function has a descriptor with another hash.
    pub fn add_descriptor(&mut self, name: &str, hash: CfgHash) -> Result<(), Error> {
        self.builder.add_descriptor(name, hash, self.builder.options.descriptor_placement)
    }

    /// Declares `count` counters for `function`, so that its code can refer to their symbol. Define
    /// them afterwards with [`Function::counters`](crate::Function::counters) or
    /// [`add_counters`](Self::add_counters).
    ///
    /// ```
    /// use probelf::{Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let function = object.symbol("foo")?;
    /// let counters = object.declare_counters(function, 2)?;
    /// assert_eq!(counters.symbol(), object.symbol("__profc_foo")?);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `count` is 0, which llvm-profdata rejects.
    pub fn declare_counters(&mut self, function: SymbolId, count: u32) -> Result<Counters, Error> {
        self.builder.declare_counters(function, count)
    }

    /// Defines the counters of a function that exists in this object only as inlined copies, and so
    /// has no [`Function`](crate::Function) to define them.
    ///
    /// The counters are local. A profile lists them under the function's name, which is prefixed
    /// with [`Options::unit_name`](crate::Options::unit_name) if `function` has local binding.
    ///
    /// ```
    /// use probelf::{CfgHash, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let inlined = object.symbol("inlined")?;
    /// let counters = object.declare_counters(inlined, 1)?;
    /// object.add_counters(counters, inlined, CfgHash(7))?;
    /// assert!(object.add_counters(counters, inlined, CfgHash(7)).is_err());
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If they are defined already.
    pub fn add_counters(
        &mut self,
        counters: Counters,
        function: impl Into<Symbol>,
        hash: CfgHash,
    ) -> Result<(), Error> {
        self.builder.add_counters(counters, function.into(), hash)
    }

    /// The symbol of `__llvm_profile_counter_bias`, a pointer-sized integer that is defined on the
    /// first call. It is never preempted, so code can reach it directly.
    ///
    /// With `clang -fprofile-continuous`, the runtime maps the profile file into memory and never
    /// reads the counters at their symbols. Code that adds this variable's value to the address of
    /// each counter is counted in that mode as well as in the ordinary one, where the value is 0.
    ///
    /// ```
    /// use probelf::{CfgHash, Function, Object, Relocation, RelocationType, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let symbol = object.symbol("counted")?;
    /// let (counters, bias) = (object.declare_counters(symbol, 1)?, object.counter_bias()?);
    ///
    /// let mut function = Function::new(symbol);
    /// function.cfg_hash(CfgHash(1)).counters(counters);
    /// function.code(&[0x48, 0x8d, 0x05, 0, 0, 0, 0]); // leaq counter(%rip), %rax
    /// function.code(&[0x48, 0x03, 0x05, 0, 0, 0, 0]); // addq bias(%rip), %rax
    /// function.code(&[0x48, 0xff, 0x00, 0xc3]); // incq (%rax); ret
    /// function.relocation(Relocation::new(3, RelocationType::X86_64_PC32, counters.symbol(), -4));
    /// function.relocation(Relocation::new(10, RelocationType::X86_64_PC32, bias, -4));
    /// object.add_function(&function)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the object is at one of its [`limits`](crate::limits).
    pub fn counter_bias(&mut self) -> Result<SymbolId, Error> {
        self.builder.counter_bias()
    }

    /// Gives the object a `.llvm_addrsig` section, which tells a linker's `--icf=safe` that the
    /// addresses of these symbols matter and that no others do.
    ///
    /// An empty list is not the same as no list: it declares that no address matters.
    ///
    /// ```
    /// use probelf::{Function, Object, Reference, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let callback = object.symbol("callback")?;
    /// object.add_function(Function::new(callback).code(&[0xc3]))?;
    /// // The program compares pointers to `callback`, so it must keep an address of its own.
    /// object.set_address_significant([Reference::Symbol(callback)])?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a handle is from another object.
    pub fn set_address_significant(
        &mut self,
        symbols: impl IntoIterator<Item = Reference>,
    ) -> Result<(), Error> {
        let referents = symbols.into_iter().map(|reference| self.builder.referent(reference));
        let referents = referents.collect::<Result<_, _>>().map_err(Error::in_object)?;
        self.builder.lists.address_significant = Some(referents);
        Ok(())
    }

    /// Adds `.note.gnu.property`, which tells a linker that all of this object's code is fit for these
    /// features. Nothing checks that it is. An empty list adds nothing.
    ///
    /// ```
    /// use probelf::{Object, Property, Target};
    ///
    /// let mut object = Object::new(Target::AARCH64);
    /// object.add_properties(&[Property::Bti, Property::Pac])?;
    /// assert!(object.add_properties(&[Property::Ibt]).is_err());
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If one of them is for another architecture.
    pub fn add_properties(&mut self, properties: &[Property]) -> Result<(), Error> {
        self.builder.add_properties(properties)
    }

    /// The symbol of a word that holds the address of a personality function, which is defined on the
    /// first call. An unwind table of your own must point to that, with `DW_EH_PE_indirect`, since the
    /// function may be in a shared library. [`Unwind`](crate::Unwind) does so by itself.
    ///
    /// If the function is local, add it first.
    ///
    /// # Errors
    ///
    /// If the handle is from another object.
    pub fn personality_pointer(&mut self, personality: SymbolId) -> Result<SymbolId, Error> {
        self.builder.personality_pointer(personality).map_err(Error::in_object)
    }

    /// Streams the object to `writer`. The output is buffered here, so there is no need to wrap a
    /// file in a `BufWriter`. An object with an [`Unwind`](crate::Unwind) or a
    /// [distance](crate::Assembler::distance) is completed in a copy, which
    /// [`into_bytes`](Self::into_bytes) saves.
    ///
    /// ```
    /// use probelf::{Object, Target};
    ///
    /// let object = Object::new(Target::X86_64);
    /// let mut file = Vec::new();
    /// object.write(&mut file)?;
    /// assert_eq!(file, object.to_bytes()?);
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If writing fails, or as for [`to_bytes`](Self::to_bytes), before any byte is written.
    pub fn write(&self, writer: impl io::Write) -> Result<(), Error> {
        Ok(self.output()?.stream(writer)?)
    }

    /// The object's bytes.
    ///
    /// # Errors
    ///
    /// If a section, descriptor or exception table that the object needs was never added, or a
    /// distance is not known or does not fit.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(self.output()?.into_bytes(None)?)
    }

    /// Gives the same bytes as [`to_bytes`](Self::to_bytes), but is faster, because it can usually
    /// build the file in the memory that already holds the code and data.
    ///
    /// ```
    /// use probelf::{Function, Object, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut function = Function::new(object.symbol("foo")?);
    /// object.add_function(function.code(&[0xc3]))?;
    /// assert!(object.into_bytes()?.starts_with(b"\x7fELF"));
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`to_bytes`](Self::to_bytes).
    pub fn into_bytes(mut self) -> Result<Vec<u8>, Error> {
        if self.finisher.is_none() && !self.builder.is_complete() {
            self.builder.complete()?;
        }
        if self.finisher.is_some() || self.target().is_xcoff() {
            return self.to_bytes();
        }
        let contents = self.builder.sections.take_ordered_contents();
        Ok(self.output()?.into_bytes(contents)?)
    }

    /// Runs the checks that need the whole object, and fixes the layout of the file.
    pub(crate) fn output(&self) -> Result<Output<'_>, Error> {
        match &self.finisher {
            Some(finisher) => finisher.file(self).map(Output::Bytes),
            None if self.builder.is_complete() => Output::new(self.builder.model()?),
            None => self.duplicate().into_bytes().map(|bytes| Output::Bytes(bytes.into())),
        }
    }
}
