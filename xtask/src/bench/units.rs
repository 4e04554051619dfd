//! What the Cranelift suite compiles: made-up functions, or a program in CLIF.

use std::collections::HashMap;

use anyhow::Result;
use probelf::cranelift::codegen::ir::{self, ExternalName, GlobalValueData, UserExternalName};
use probelf::cranelift::module::{FuncId, Linkage, Module};

/// Three blocks and a call, so four probes and a relocation.
const SMALL_FUNCTION: &str = "function %small(i64) -> i64 system_v {
    fn0 = colocated u0:0(i64) -> i64 system_v
block0(v0: i64):
    brif v0, block1, block2
block1:
    v1 = imul.i64 v0, v0
    v2 = call fn0(v1)
    return v2
block2:
    return v0
}";

/// A module's worth of functions. They are declared in order, so a position is also a `FuncId`.
pub struct Unit {
    pub title: String,
    /// The functions to define.
    names: Vec<String>,
    /// One for each name, or else one that they all copy, each calling the one before it.
    bodies: Vec<ir::Function>,
    /// The other symbols that they use, each with whether it is thread-local.
    imports: Vec<(String, bool)>,
}

impl Unit {
    pub fn synthetic(count: usize) -> Result<Self> {
        Ok(Self {
            title: format!("{count} small functions"),
            names: (0..count).map(|at| format!("_ZN7example6module8function{at}E")).collect(),
            bodies: cranelift_reader::parse_functions(SMALL_FUNCTION)?,
            imports: Vec::new(),
        })
    }

    /// Parses CLIF in which `%name` is the symbol `name`.
    pub fn parse(title: String, clif: &str) -> Result<Self> {
        let mut bodies = cranelift_reader::parse_functions(clif)?;
        let names = Vec::from_iter(bodies.iter().map(|it| it.name.to_string()[1..].to_owned()));
        let defined = (0..).map(|index| UserExternalName::new(0, index));
        let mut known = HashMap::<_, _>::from_iter(names.iter().cloned().zip(defined));
        let mut imports = Vec::new();
        let mut link = |params: &mut ir::function::FunctionParameters, name: &mut _, tls| {
            let ExternalName::TestCase(text) = &*name else { return };
            let user = known.entry(text.to_string()[1..].to_owned()).or_insert_with_key(|text| {
                imports.push((text.clone(), tls));
                UserExternalName::new(1, imports.len() as u32 - 1)
            });
            *name = ExternalName::user(params.ensure_user_func_name(user.clone()));
        };
        for ir::Function { params, stencil, .. } in &mut bodies {
            stencil.dfg.ext_funcs.values_mut().for_each(|it| link(params, &mut it.name, false));
            for value in stencil.global_values.values_mut() {
                if let GlobalValueData::Symbol { name, tls, .. } = value {
                    link(params, name, *tls);
                }
            }
        }
        Ok(Self { title, names, bodies, imports })
    }

    /// Declares everything, and returns the functions to define.
    pub fn declare(&self, module: &mut impl Module) -> Result<Vec<FuncId>> {
        for (name, tls) in &self.imports {
            module.declare_data(name, Linkage::Import, true, *tls)?;
        }
        let functions = self.names.iter().zip(self.bodies.iter().cycle());
        functions
            .map(|(name, body)| {
                Ok(module.declare_function(name, Linkage::Export, &body.signature)?)
            })
            .collect()
    }

    pub fn build(&self, id: FuncId, function: &mut ir::Function) {
        if self.bodies.len() == self.names.len() {
            return function.clone_from(&self.bodies[id.as_u32() as usize]);
        }
        function.clone_from(&self.bodies[0]);
        let callee = UserExternalName::new(0, id.as_u32().saturating_sub(1));
        let callee = ExternalName::user(function.declare_imported_user_function(callee));
        function.dfg.ext_funcs[ir::FuncRef::from_u32(0)].name = callee;
    }
}
