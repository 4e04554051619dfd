//! Translates the benchmark programs to CLIF, as a plain front end would, with no optimization.
//!
//! They are written in Rust's syntax, but every value is a 64-bit word and types are ignored.
//!
//! | Notation | Meaning |
//! |---|---|
//! | `'a'`, `"abc"` | a character, and up to eight packed into a word, the first lowest |
//! | `struct S { a: int }` | `p.a` is a word at `p`, and `S` is the size in bytes |
//! | `enum E { A, B }`, `const` | constants |
//! | `p[i]`, `byte(p)`, `set_byte(p, v)` | the word at `p + 8 * i`, and the byte at `p` |
//! | `a >> n`, `signed_shift(a, n)` | shifts in zeros, and the sign |
//! | `f(a)` | calls through `f` if that is a variable, or else the program's or libc's function |
//! | `if`, `match`, `while`, `for` | statements without a value; `match` ends with `_` |
//!
//! A function returns its last expression, or else 0.

mod expression;

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};
use probelf::cranelift::codegen::ir::condcodes::IntCC;
use probelf::cranelift::codegen::ir::types::I64;
use probelf::cranelift::codegen::ir::{self, Block, InstBuilder, Value};
use probelf::cranelift::codegen::isa::{self, CallConv};
use probelf::cranelift::codegen::settings;
use syn::{Expr, FnArg, Item, Lit, Pat, Stmt};

#[derive(Default)]
struct Names {
    constants: HashMap<String, i64>,
    field_offsets: HashMap<String, i32>,
    /// How many parameters each has.
    functions: HashMap<String, usize>,
}

pub fn to_clif(source: &str) -> Result<String> {
    let (items, mut names) = (syn::parse_file(source)?.items, Names::default());
    for item in &items {
        names.declare(item)?;
    }
    let mut clif = String::new();
    for item in &items {
        if let Item::Fn(it) = item {
            let function = function(&names, it).with_context(|| format!("in {}", it.sig.ident))?;
            clif += &format!("{function}\n");
        }
    }
    Ok(clif)
}

impl Names {
    fn declare(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Fn(it) => {
                _ = self.functions.insert(it.sig.ident.to_string(), it.sig.inputs.len())
            }
            Item::Const(it) => {
                let Expr::Lit(value) = &*it.expr else { bail!("{} is no literal", it.ident) };
                self.constants.insert(it.ident.to_string(), literal(&value.lit)?);
            }
            Item::Enum(it) => {
                self.constants.extend(it.variants.iter().map(|it| it.ident.to_string()).zip(0..));
            }
            Item::Struct(it) => {
                self.constants.insert(it.ident.to_string(), 8 * it.fields.len() as i64);
                for (name, offset) in
                    it.fields.iter().flat_map(|it| &it.ident).zip((0..).step_by(8))
                {
                    let earlier = self.field_offsets.insert(name.to_string(), offset);
                    ensure!(earlier.is_none_or(|it| it == offset), "{name} has two offsets");
                }
            }
            _ => bail!("unknown kind of item"),
        }
        Ok(())
    }
}

fn literal(literal: &Lit) -> Result<i64> {
    Ok(match literal {
        Lit::Int(it) => it.base10_parse()?,
        Lit::Char(it) => it.value() as i64,
        Lit::Str(it) if it.value().len() <= 8 => {
            it.value().bytes().rev().fold(0, |word, byte| word << 8 | i64::from(byte))
        }
        _ => bail!("a literal is not a word"),
    })
}

fn name_of(expression: &Expr) -> Option<String> {
    let Expr::Path(it) = expression else { return None };
    it.path.get_ident().map(ToString::to_string)
}

fn signature(parameters: usize) -> ir::Signature {
    let word = ir::AbiParam::new(I64);
    ir::Signature {
        params: vec![word; parameters],
        returns: vec![word],
        call_conv: CallConv::SystemV,
    }
}

fn function(names: &Names, item: &syn::ItemFn) -> Result<ir::Function> {
    let name = ir::UserFuncName::testcase(item.sig.ident.to_string());
    let mut function = ir::Function::with_name_signature(name, signature(item.sig.inputs.len()));
    let mut context = FunctionBuilderContext::new();
    let builder = FunctionBuilder::new(&mut function, &mut context);
    let mut body = Body { names, builder, variables: HashMap::new(), has_returned: false };
    let entry = body.builder.create_block();
    body.builder.append_block_params_for_function_params(entry);
    body.enter(entry);
    for (input, value) in item.sig.inputs.iter().zip(body.builder.block_params(entry).to_vec()) {
        let FnArg::Typed(input) = input else { bail!("there are no methods") };
        body.bind(&input.pat, value)?;
    }
    match item.block.stmts.split_last() {
        Some((Stmt::Expr(last, None), rest)) if !is_control_flow(last) => {
            body.statements(rest)?;
            body.leave(Some(last))?;
        }
        _ => {
            body.statements(&item.block.stmts)?;
            body.leave(None)?;
        }
    }
    // Only the size of a pointer is taken from the target.
    let target =
        isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
    body.builder.seal_all_blocks();
    body.builder.finalize(target.frontend_config());
    function.dfg.resolve_all_aliases();
    Ok(function)
}

fn is_control_flow(it: &Expr) -> bool {
    matches!(it, Expr::If(_) | Expr::Match(_) | Expr::While(_) | Expr::ForLoop(_))
}

struct Body<'a> {
    names: &'a Names,
    builder: FunctionBuilder<'a>,
    /// A variable lasts until another takes its name.
    variables: HashMap<String, Variable>,
    /// Whether the current block has ended in a return.
    has_returned: bool,
}

/// What can be assigned to.
#[derive(Clone, Copy)]
enum Place {
    Variable(Variable),
    Memory(Value, i32),
}

impl Body<'_> {
    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        std::array::from_fn(|_| self.builder.create_block())
    }

    fn enter(&mut self, block: Block) {
        self.builder.switch_to_block(block);
        self.has_returned = false;
    }

    /// Ends the current block with a jump to `target`, and goes on in `next`.
    fn jump(&mut self, target: Block, next: Block) {
        if !self.has_returned {
            self.builder.ins().jump(target, &[]);
        }
        self.enter(next);
    }

    fn branch(&mut self, condition: Value, then: Block, otherwise: Block) {
        self.builder.ins().brif(condition, then, &[], otherwise, &[]);
        self.enter(then);
    }

    fn leave(&mut self, result: Option<&Expr>) -> Result<()> {
        if !self.has_returned {
            let result = result.map(|it| self.value(it)).transpose()?;
            let result = result.unwrap_or_else(|| self.constant(0));
            self.builder.ins().return_(&[result]);
        }
        self.has_returned = true;
        Ok(())
    }

    fn bind(&mut self, pattern: &Pat, value: Value) -> Result<Variable> {
        let Pat::Ident(name) = pattern else { bail!("a pattern is not a name") };
        let variable = self.builder.declare_var(I64);
        self.builder.def_var(variable, value);
        self.variables.insert(name.ident.to_string(), variable);
        Ok(variable)
    }

    fn statements(&mut self, statements: &[Stmt]) -> Result<()> {
        statements.iter().try_for_each(|statement| match statement {
            Stmt::Local(it) => {
                let value = self.value(&it.init.as_ref().context("`let` has no value")?.expr)?;
                self.bind(&it.pat, value).map(drop)
            }
            Stmt::Expr(it, _) => self.statement(it),
            _ => bail!("unknown kind of statement"),
        })
    }

    fn statement(&mut self, statement: &Expr) -> Result<()> {
        match statement {
            Expr::Block(it) => self.statements(&it.block.stmts)?,
            Expr::Return(it) => self.leave(it.expr.as_deref())?,
            Expr::Match(it) => self.switch(it)?,
            Expr::If(it) => {
                let ([then, otherwise, end], condition) = (self.blocks(), self.value(&it.cond)?);
                self.branch(
                    condition,
                    then,
                    if it.else_branch.is_some() { otherwise } else { end },
                );
                self.statements(&it.then_branch.stmts)?;
                if let Some((_, branch)) = &it.else_branch {
                    self.jump(end, otherwise);
                    self.statement(branch)?;
                }
                self.jump(end, end);
            }
            Expr::While(it) => {
                let [test, body, end] = self.blocks();
                self.jump(test, test);
                let condition = self.value(&it.cond)?;
                self.branch(condition, body, end);
                self.statements(&it.body.stmts)?;
                self.jump(test, end);
            }
            Expr::ForLoop(it) => {
                let Expr::Range(syn::ExprRange { start: Some(low), end: Some(high), .. }) =
                    &*it.expr
                else {
                    bail!("`for` needs a range")
                };
                let ([test, body, end], low, high) =
                    (self.blocks(), self.value(low)?, self.value(high)?);
                let counter = self.bind(&it.pat, low)?;
                self.jump(test, test);
                let count = self.builder.use_var(counter);
                let condition = self.builder.ins().icmp(IntCC::SignedLessThan, count, high);
                self.branch(condition, body, end);
                self.statements(&it.body.stmts)?;
                let next = self.builder.ins().iadd_imm_u(count, 1);
                self.builder.def_var(counter, next);
                self.jump(test, end);
            }
            Expr::Assign(it) => {
                let (value, place) = (self.value(&it.right)?, self.place(&it.left)?);
                self.write(place, value);
            }
            other => _ = self.value(other)?,
        }
        Ok(())
    }

    fn switch(&mut self, statement: &syn::ExprMatch) -> Result<()> {
        let (mut switch, [otherwise, end]) = (Switch::new(), self.blocks());
        let mut arms = Vec::new();
        for arm in &statement.arms {
            let case = match &arm.pat {
                Pat::Lit(it) => Some(literal(&it.lit)?),
                Pat::Ident(it) => self.names.constants.get(&it.ident.to_string()).copied(),
                _ => None,
            };
            let block = case.map_or(otherwise, |_| self.builder.create_block());
            if let Some(case) = case {
                switch.set_entry(case as u128, block);
            }
            arms.push(block);
        }
        let last = arms.iter().position(|&block| block == otherwise).map(|it| it + 1);
        ensure!(last == Some(arms.len()), "`match` needs constants, and then `_`");
        let value = self.value(&statement.expr)?;
        switch.emit(&mut self.builder, value, otherwise);
        self.enter(arms[0]);
        for (arm, &next) in statement.arms.iter().zip(arms[1..].iter().chain([&end])) {
            self.statement(&arm.body)?;
            self.jump(end, next);
        }
        Ok(())
    }
}
