//! Element-wise fusion: joins the remaining element-wise ops and row reductions into formulas, each one pass over memory.
//!
//! LayerNorm, RMSNorm and gated units need no rules of their own: this pass fuses their decomposed forms.

use std::collections::{BinaryHeap, HashMap};

use sardonyx_kernels::pointwise::{Formula, Step};
use sardonyx_ops::elementwise::{Binary, Unary, Where};
use sardonyx_ops::reduce::{Reduce, Reduction};

use crate::fused::Pointwise;
use crate::prelude::*;

/// Longer formulas would gain little, and their working blocks would outgrow the cache.
const MAX_STEPS: usize = 32;

pub fn run(program: &mut Program) -> Result<()> {
    let nodes = program.schedule().into_iter().filter_map(|id| program.node(id));
    let values: Vec<ValueId> = nodes.filter_map(|node| node.outputs.first().copied()).collect();
    let order: HashMap<ValueId, usize> = values.iter().copied().zip(0..).collect();
    for &root in values.iter().rev() {
        let Some(members) = matches!(program.dtype(root), DType::F32 | DType::F64)
            .then(|| gather(program, root, &order))
            .flatten()
        else {
            continue;
        };
        if members.len() > 1 {
            program.origin = program.producer(root).map(|node| node.origin.clone()).unwrap_or_default();
            let fused = build(program, &members, program.dtype(root))?;
            super::replace(program, root, fused);
        }
    }
    program.eliminate_dead_code();
    Ok(())
}

/// The step that computes a value, with the indexes of values in place of registers. Booleans count as floats.
fn step_of(program: &Program, value: ValueId, dtype: DType) -> Option<(Step, &Inputs)> {
    let node = program.producer(value)?;
    let operand = |input: usize| {
        node.inputs
            .optional(input)
            .filter(|&input| [dtype, DType::Bool].contains(&program.dtype(input)))
            .map(ValueId::index)
    };
    let step = if let Some(&Unary(function)) = node.op.downcast() {
        Step::Unary(function, operand(0)?)
    } else if let Some(&Binary(function)) = node.op.downcast() {
        Step::Binary(function, [operand(0)?, operand(1)?])
    } else if let Some(Where) = node.op.downcast() {
        Step::Select([operand(0)?, operand(1)?, operand(2)?])
    } else {
        let reduce = node.op.downcast::<Reduce>().filter(|reduce| reduce.keep_dims)?;
        let is_last = program.ask(node, |_, cx| reduce.axes(cx)).ok()?[..]
            == [program.fact(value).rank()?.checked_sub(1)?];
        match reduce.kind {
            Reduction::Sum if is_last => Step::Sum(operand(0)?),
            Reduction::Mean if is_last => Step::Mean(operand(0)?),
            _ => return None,
        }
    };
    Some((step, &node.inputs))
}

/// The values that can be fused with `root` and have no user outside the group, in execution order.
fn gather(
    program: &Program,
    root: ValueId,
    order: &HashMap<ValueId, usize>,
) -> Option<Vec<(ValueId, Step, Inputs)>> {
    let outer = program.shape(root)?.split_last().map(|(_, outer)| outer);
    let mut width = Dim::ONE;
    // A value of any other shape would be computed again for each row that it is broadcast over.
    let mut fits = |value: ValueId| {
        let Some(shape) =
            program.shape(value).filter(|shape| shape.split_last().map(|(_, outer)| outer) == outer)
        else {
            return false;
        };
        let own = shape.last().unwrap_or(&Dim::ONE);
        if width == Dim::ONE {
            width = own.clone();
        }
        *own == width || *own == Dim::ONE
    };
    let (mut members, mut inner_uses) = (Vec::new(), HashMap::from([(root, program.uses(root))]));
    // Visit the latest value first, so that all its users have been decided before it.
    let mut pending = BinaryHeap::from([(order.get(&root)?, root)]);
    while let Some((_, value)) = pending.pop().filter(|_| members.len() < MAX_STEPS) {
        let Some((step, inputs)) = step_of(program, value, program.dtype(root))
            .filter(|_| inner_uses[&value] == program.uses(value))
        else {
            continue;
        };
        if !fits(value) || (step.reduces() && !fits(inputs.optional(0)?)) {
            continue;
        }
        for input in inputs.present().take(step.operands().len()) {
            let uses = inner_uses.entry(input).or_insert(0);
            *uses += 1;
            pending.extend(order.get(&input).filter(|_| *uses == 1).map(|position| (position, input)));
        }
        members.push((value, step, inputs.clone()));
    }
    members.reverse();
    (!members.is_empty()).then_some(members)
}

fn build(program: &mut Program, members: &[(ValueId, Step, Inputs)], dtype: DType) -> Result<ValueId> {
    let operands = members.iter().flat_map(|(_, step, inputs)| inputs.present().take(step.operands().len()));
    let is_outside = |input: &ValueId| members.iter().all(|(member, ..)| member != input);
    let mut registers = operands.filter(is_outside).unique().collect_vec();
    let inputs = registers.iter().map(|&input| program.cast(input, dtype)).collect::<Result<Vec<_>>>()?;
    registers.extend(members.iter().map(|(member, ..)| *member));
    let register = |index: usize| registers.iter().take_while(|value| value.index() != index).count();
    let steps: Vec<Step> = members.iter().map(|(_, step, _)| step.map_operands(register)).collect();
    program.add(Pointwise(Formula::new(inputs.len(), &steps)), inputs)
}
