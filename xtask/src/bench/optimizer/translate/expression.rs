//! Translates expressions: whatever has a value.

use anyhow::{Context, Result, bail};
use probelf::cranelift::codegen::ir::condcodes::IntCC;
use probelf::cranelift::codegen::ir::types::I64;
use probelf::cranelift::codegen::ir::{self, InstBuilder, MemFlagsData, Value};
use syn::{BinOp, Expr, Member, UnOp};

use super::{Body, Place, literal, name_of, signature};

impl Body<'_> {
    pub(super) fn constant(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }

    pub(super) fn value(&mut self, expression: &Expr) -> Result<Value> {
        if let Some(name) = name_of(expression).filter(|it| !self.variables.contains_key(it)) {
            if let Some(&value) = self.names.constants.get(&name) {
                return Ok(self.constant(value));
            }
            let parameters = self.names.functions.get(&name);
            let function = self.import(&name, *parameters.with_context(|| format!("no {name}"))?);
            return Ok(self.builder.ins().func_addr(I64, function));
        }
        Ok(match expression {
            Expr::Lit(it) => self.constant(literal(&it.lit)?),
            Expr::Paren(it) => self.value(&it.expr)?,
            Expr::Call(it) => self.call(it)?,
            Expr::Binary(it) => self.binary(it)?,
            Expr::Unary(it) => {
                let operand = self.value(&it.expr)?;
                match it.op {
                    UnOp::Neg(_) => self.builder.ins().ineg(operand),
                    UnOp::Not(_) => self.compare_with_zero(IntCC::Equal, operand),
                    _ => bail!("unknown operator"),
                }
            }
            other => self.place(other).map(|place| self.read(place))?,
        })
    }

    pub(super) fn place(&mut self, expression: &Expr) -> Result<Place> {
        Ok(match expression {
            Expr::Field(syn::ExprField { base, member: Member::Named(name), .. }) => {
                let offset = self.names.field_offsets.get(&name.to_string());
                Place::Memory(self.value(base)?, *offset.with_context(|| format!("no {name}"))?)
            }
            Expr::Index(it) => {
                let (base, index) = (self.value(&it.expr)?, self.value(&it.index)?);
                let offset = self.builder.ins().imul_imm_u(index, 8);
                Place::Memory(self.builder.ins().iadd(base, offset), 0)
            }
            other => {
                let variable = name_of(other).and_then(|name| self.variables.get(&name));
                Place::Variable(*variable.context("unknown kind of expression")?)
            }
        })
    }

    fn read(&mut self, place: Place) -> Value {
        match place {
            Place::Variable(variable) => self.builder.use_var(variable),
            Place::Memory(base, at) => self.builder.ins().load(I64, MemFlagsData::new(), base, at),
        }
    }

    pub(super) fn write(&mut self, place: Place, value: Value) {
        match place {
            Place::Variable(variable) => self.builder.def_var(variable, value),
            Place::Memory(base, at) => {
                _ = self.builder.ins().store(MemFlagsData::new(), value, base, at)
            }
        }
    }

    fn compare(&mut self, condition: IntCC, a: Value, b: Value) -> Value {
        let flag = self.builder.ins().icmp(condition, a, b);
        self.builder.ins().uextend(I64, flag)
    }

    fn compare_with_zero(&mut self, condition: IntCC, value: Value) -> Value {
        let zero = self.constant(0);
        self.compare(condition, value, zero)
    }

    /// `&&` and `||` pass a flag to the block where their paths join.
    fn short_circuit(&mut self, expression: &syn::ExprBinary) -> Result<Value> {
        let ([right, end], left) = (self.blocks(), self.value(&expression.left)?);
        let result = self.builder.append_block_param(end, I64);
        let is_or = matches!(expression.op, BinOp::Or(_));
        let early = [self.constant(is_or.into()).into()];
        match is_or {
            true => self.builder.ins().brif(left, end, &early, right, &[]),
            false => self.builder.ins().brif(left, right, &[], end, &early),
        };
        self.enter(right);
        let value = self.value(&expression.right)?;
        let flag = self.compare_with_zero(IntCC::NotEqual, value);
        self.builder.ins().jump(end, &[flag.into()]);
        self.enter(end);
        Ok(result)
    }

    fn binary(&mut self, expression: &syn::ExprBinary) -> Result<Value> {
        use BinOp::*;
        let place = match expression.op {
            And(_) | Or(_) => return self.short_circuit(expression),
            AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | BitOrAssign(_)
            | ShrAssign(_) => Some(self.place(&expression.left)?),
            _ => None,
        };
        let a = match place {
            Some(place) => self.read(place),
            None => self.value(&expression.left)?,
        };
        let b = self.value(&expression.right)?;
        let result = match expression.op {
            Add(_) | AddAssign(_) => self.builder.ins().iadd(a, b),
            Sub(_) | SubAssign(_) => self.builder.ins().isub(a, b),
            Mul(_) | MulAssign(_) => self.builder.ins().imul(a, b),
            Div(_) | DivAssign(_) => self.builder.ins().sdiv(a, b),
            BitOr(_) | BitOrAssign(_) => self.builder.ins().bor(a, b),
            Shr(_) | ShrAssign(_) => self.builder.ins().ushr(a, b),
            Rem(_) => self.builder.ins().srem(a, b),
            BitAnd(_) => self.builder.ins().band(a, b),
            BitXor(_) => self.builder.ins().bxor(a, b),
            Shl(_) => self.builder.ins().ishl(a, b),
            Eq(_) => self.compare(IntCC::Equal, a, b),
            Ne(_) => self.compare(IntCC::NotEqual, a, b),
            Lt(_) => self.compare(IntCC::SignedLessThan, a, b),
            Le(_) => self.compare(IntCC::SignedLessThanOrEqual, a, b),
            Gt(_) => self.compare(IntCC::SignedGreaterThan, a, b),
            Ge(_) => self.compare(IntCC::SignedGreaterThanOrEqual, a, b),
            _ => bail!("unknown operator"),
        };
        if let Some(place) = place {
            self.write(place, result);
        }
        Ok(result)
    }

    fn import(&mut self, name: &str, parameters: usize) -> ir::FuncRef {
        let signature = self.builder.import_signature(signature(parameters));
        let name = ir::ExternalName::testcase(name);
        self.builder.import_function(ir::ExtFuncData {
            name,
            signature,
            colocated: false,
            patchable: false,
        })
    }

    fn call(&mut self, call: &syn::ExprCall) -> Result<Value> {
        let arguments = call.args.iter().map(|it| self.value(it)).collect::<Result<Vec<_>>>()?;
        let name = name_of(&call.func).filter(|name| !self.variables.contains_key(name));
        let flags = MemFlagsData::new();
        let call = match (name.as_deref(), &arguments[..]) {
            (Some("signed_shift"), &[a, b]) => return Ok(self.builder.ins().sshr(a, b)),
            (Some("byte"), &[at]) => return Ok(self.builder.ins().uload8(I64, flags, at, 0)),
            (Some("set_byte"), &[at, value]) => {
                self.builder.ins().istore8(flags, value, at, 0);
                return Ok(value);
            }
            (Some(name), _) => {
                let function = self.import(name, arguments.len());
                self.builder.ins().call(function, &arguments)
            }
            (None, _) => {
                let signature = self.builder.import_signature(signature(arguments.len()));
                let address = self.value(&call.func)?;
                self.builder.ins().call_indirect(signature, address, &arguments)
            }
        };
        Ok(self.builder.inst_results(call)[0])
    }
}
