//! Counts the instructions that a function's machine code runs.
//!
//! Cranelift's listing has a line for each, on every target, under the number of its block. A few
//! lines stand for several, as for a jump table, but those are the same in every variant. The blocks are
//! numbered in reverse postorder, with one more for each arm that leads from a branch to a join.

use super::passes::BlockCounts;
use super::prelude::*;
use cranelift::control_flow::{analyze, last_opcode, successors};

/// What a jump costs beyond being an instruction, and so what a branch does when it is taken.
const TAKEN: f64 = 0.5;

/// How the lines start that stand for no instruction.
const MAKE_NO_CODE: [&str; 6] = [";", "args", "dummy_use", "sequence_point", "uninit", "unwind"];

/// `None` if the listing does not fit the function.
pub(super) fn cost(function: &ir::Function, counts: &BlockCounts, listing: &str) -> Option<f64> {
    let runs = runs_by_number(function, counts);
    // The prologue comes before the label of the entry block, and counts as part of that.
    let mut blocks = vec![Listed::default()];
    for line in listing.lines().map(str::trim) {
        match line.strip_prefix("block").and_then(|it| it.strip_suffix(':')) {
            Some("0") => {}
            Some(number) => {
                blocks.push(Listed { number: number.parse().ok()?, ..Listed::default() })
            }
            None if MAKE_NO_CODE.iter().any(|it| line.starts_with(it)) => {}
            None => blocks.last_mut()?.add(line),
        }
    }
    (blocks.len() == runs.len()).then_some(())?;

    // Cranelift sends branches past a block that only jumps, and leaves no code of it.
    let mut skips = vec![None; runs.len()];
    for block in blocks.iter().filter(|it| it.instructions == 0 && it.targets.len() == 1) {
        *skips.get_mut(block.number)? = Some(block.targets[0]);
    }
    let landing =
        |number| std::iter::successors(Some(number), |&it| *skips.get(it)?).take(8).last();
    blocks.retain(|it| skips.get(it.number).is_none_or(Option::is_none) || it.number == 0);

    let mut total = 0.0;
    for (position, block) in blocks.iter().enumerate() {
        let (count, next) =
            (*runs.get(block.number)?, blocks.get(position + 1).map(|it| it.number));
        let to = |target: usize| runs.get(target).map_or(0.0, |&it| count.min(it));
        let falls = |target: usize| landing(target) == next;
        total += count * block.instructions as f64;
        total += match block.targets[..] {
            [target] if !falls(target) => count * (1.0 + TAKEN),
            [one, other] if falls(one) => count + TAKEN * to(other),
            [one, other] if falls(other) => count + TAKEN * to(one),
            [_, other] => count * (1.0 + TAKEN) + to(other),
            _ => 0.0,
        };
    }
    Some(total)
}

/// A block of the listing.
#[derive(Default)]
struct Listed {
    number: usize,
    /// Apart from the jump or branch at its end.
    instructions: usize,
    /// The blocks that it ends by naming.
    targets: Vec<usize>,
}

impl Listed {
    fn add(&mut self, line: &str) {
        let words = line.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let labels = words.filter_map(|word| word.strip_prefix("label")?.parse().ok());
        self.targets = labels.collect();
        self.instructions += usize::from(self.targets.is_empty());
    }
}

/// How often each block of the listing runs.
fn runs_by_number(function: &ir::Function, counts: &BlockCounts) -> Vec<f64> {
    let mut ways_in = SecondaryMap::<Block, usize>::new();
    function
        .layout
        .blocks()
        .flat_map(|block| successors(function, block))
        .for_each(|to| ways_in[to] += 1);
    let mut runs = Vec::new();
    for &block in analyze(function).1.cfg_rpo() {
        runs.push(counts[block] as f64);
        if last_opcode(function, block) != Some(Opcode::Jump) {
            let joins = successors(function, block).filter(|&to| ways_in[to] > 1);
            runs.extend(joins.map(|to| counts[block].min(counts[to]) as f64 / ways_in[to] as f64));
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use codegen::settings::{self, Flags};
    use cranelift::Flow;

    /// The cost of one call of a loop that turns 100 times, with this many stores in it.
    fn cost_of_loop(triple: &str, stores: i32) -> f64 {
        let mut function = ir::Function::new();
        function.signature.params = vec![AbiParam::new(types::I64); 2];
        let mut counts = BlockCounts::new(&mut function, &Flow::default());
        let [entry, body, exit] = [1, 100, 1].map(|count| {
            let block = function.dfg.make_block();
            counts[block] = count;
            block
        });
        let [address, again] = [(); 2].map(|()| function.dfg.append_block_param(entry, types::I64));
        let mut cursor = FuncCursor::new(&mut function);
        cursor.insert_block(entry);
        cursor.ins().jump(body, &[]);
        cursor.insert_block(body);
        for store in 0..stores {
            cursor.ins().store(differences::MemoryFlags::trusted(), again, address, 8 * store);
        }
        cursor.ins().brif(again, body, &[], exit, &[]);
        cursor.insert_block(exit);
        cursor.ins().return_(&[]);

        let isa = codegen::isa::lookup_by_name(triple).unwrap();
        let isa = isa.finish(Flags::new(settings::builder())).unwrap();
        let mut context = Context::for_function(function);
        context.set_disasm(true);
        let listing = context.compile(&*isa, &mut ControlPlane::default()).unwrap().vcode.clone();
        cost(&context.func, &counts, &listing.unwrap()).unwrap()
    }

    #[test]
    fn an_instruction_costs_as_much_as_it_runs() {
        for triple in ["x86_64", "aarch64", "riscv64", "s390x"] {
            let [one, three] = [1, 3].map(|stores| cost_of_loop(triple, stores));
            assert_eq!(three - one, 200.0, "{triple}");
            assert!((200.0..400.0).contains(&one), "{triple}: {one}");
        }
    }
}
