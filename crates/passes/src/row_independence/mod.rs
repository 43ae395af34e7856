//! Proves that a model keeps the rows of a batch apart, so that a batch may be split, and requests joined.
//!
//! The proof follows the batch axis through the lowered ops, by each op's [`batch_axis`](Op::batch_axis). It holds if
//! row n of every output depends on row n of the inputs alone: not on other rows, on n, or on the number of rows.

mod numbering;

use std::sync::Arc;

use numbering::Numbering;

use sardonyx_graph::Symbol;
use sardonyx_ir::program::{Node as IrNode, Program};
use sardonyx_ir::{BatchAxis, Contents, Infer, Op, around_axis, declared_fact};
use sardonyx_kernels::Cpu;
use sardonyx_ops::import::{CustomOperators, Import};

use crate::prelude::*;

/// The name of a dynamic batch axis, which no file uses.
const BATCH: &str = "\0";

/// A proof that the rows of a batch are independent.
#[derive(Clone, Copy, Debug)]
pub struct Independent {
    /// The most elements that a value has for each row, with every other dynamic axis at 1.
    pub widest_row: usize,
}

/// Why rows may depend on each other.
#[derive(Clone, Debug)]
pub struct Dependent {
    /// A clause such as `node "mean" (ReduceMean) combines the rows of a batch`.
    pub reason: Arc<str>,
    /// Whether the model is meant to combine samples. Otherwise there is only no proof.
    pub is_certain: bool,
}

/// How a value depends on the batch.
#[derive(Clone)]
enum Dependence {
    /// The value is the same for any batch.
    None,
    /// The value is a list of sizes that involve the number of rows.
    Sizes,
    Rows(Layout),
    /// The value has rows, but they hold their own numbers. That is harmless only as an index into other rows.
    Numbered(Layout, Numbering),
    Mixed(Dependent),
}

/// Where the rows lie in a value. A Reshape may have merged their axis with others.
#[derive(Clone, PartialEq)]
struct Layout {
    axis: usize,
    /// The product of the sizes that were merged in front of the rows.
    outer: Dim,
    /// The size of the whole axis.
    size: Dim,
}

/// Checks that the first axis of each of `outputs` follows the first axis of the `batched` inputs, row by row. The other
/// inputs are taken to be the same for every row. A fixed batch axis stays fixed.
pub fn prove_rows_independent(
    model: &Model,
    batched: &[&str],
    outputs: &[&str],
) -> Result<Independent, Dependent> {
    let (program, batch, is_batched) =
        import(model, batched, outputs).map_err(|error| doubt(error.message()))?;
    let mut proof = Proof {
        program: &program,
        batch,
        values: vec![Dependence::None; program.value_count()],
        widest_row: 1,
    };
    let leading = Layout { axis: 0, outer: Dim::ONE, size: proof.batch.clone() };
    for (input, _) in program.inputs().iter().zip(is_batched).filter(|(_, is_batched)| *is_batched) {
        proof.values[input.index()] = Dependence::Rows(leading.clone());
        proof.measure(program.fact(*input));
    }
    program.schedule().into_iter().filter_map(|id| program.node(id)).for_each(|node| proof.follow(node));
    let doubts = program.outputs().iter().zip(outputs).filter_map(|(output, name)| {
        match &proof.values[output.index()] {
            Dependence::Rows(layout) if *layout == leading => None,
            Dependence::Mixed(why) => Some(why.clone()),
            _ => Some(doubt(format!("the first axis of output {name:?} does not count the rows of a batch"))),
        }
    });
    most_certain(doubts).map_or(Ok(Independent { widest_row: proof.widest_row }), Err)
}

fn doubt(reason: impl Into<Arc<str>>) -> Dependent {
    Dependent { reason: reason.into(), is_certain: false }
}

fn most_certain(reasons: impl Iterator<Item = Dependent>) -> Option<Dependent> {
    reasons.min_by_key(|why| !why.is_certain)
}

/// The lowered model, the size of its batch, and which of its inputs have one.
fn import(model: &Model, batched: &[&str], outputs: &[&str]) -> Result<(Program, Dim, Vec<bool>)> {
    let mut import = Import::new(model, sardonyx_ops::new_program(Cpu::new(1)?), &CustomOperators::new())?;
    // Nothing is assumed of a slice's bounds, since no run would check it. A Reshape keeps the order in any case.
    import.program.trusts_reshapes = true;
    let (mut sizes, mut is_batched) = (Vec::new(), Vec::new());
    for input in model.graph.required_inputs() {
        let mut fact = declared_fact(input, true)?;
        is_batched.push(batched.contains(&input.name.as_str()));
        if is_batched.last() == Some(&true) {
            let first = fact.shape.as_mut().and_then(|shape| shape.first_mut());
            let first = first.ok_or_else(|| err!(Input, "input {:?} declares no batch axis", input.name))?;
            *first = first.size().map_or_else(|| Dim::named(BATCH), Dim::from);
            sizes.push(first.clone());
        }
        import.add_input(&input.name, fact);
    }
    let batch = sizes.into_iter().all_equal_value().ok().filter(|size| *size != Dim::ZERO);
    let batch = batch.ok_or_else(|| err!(Input, "the inputs have no batch axis in common"))?;
    import
        .nodes_for(outputs.iter().copied())?
        .into_iter()
        .try_for_each(|position| import.add_node(position))?;
    for name in outputs {
        let value = import.value(name).ok_or_else(|| err!(Input, "the model has no value named {name:?}"))?;
        import.program.add_output(value);
    }
    Ok((import.program, batch, is_batched))
}

struct Proof<'p> {
    program: &'p Program,
    batch: Dim,
    values: Vec<Dependence>,
    widest_row: usize,
}

impl Proof<'_> {
    fn follow(&mut self, node: &IrNode) {
        let inputs = node
            .inputs
            .0
            .iter()
            .map(|input| input.map_or(Dependence::None, |input| self.values[input.index()].clone()));
        let inputs = inputs.collect_vec();
        let mixed = inputs
            .iter()
            .filter_map(|input| if let Dependence::Mixed(why) = input { Some(why.clone()) } else { None });
        let mixed = most_certain(mixed);
        for (index, &output) in node.outputs.iter().enumerate() {
            let found = match (self.sizes(self.program.fact(output)), &mixed) {
                (Some(found), _) => found,
                (None, Some(why)) => Dependence::Mixed(why.clone()),
                (None, None) => self.follow_rows(node, &inputs, index).unwrap_or_else(|rule| {
                    let is_certain = rule == BatchAxis::Combined;
                    let verb = if is_certain { "combines" } else { "may combine" };
                    let reason = format!("{} {verb} the rows of a batch", node.origin.label).into();
                    Dependence::Mixed(Dependent { reason, is_certain })
                }),
            };
            if matches!(found, Dependence::Rows(_)) {
                self.measure(self.program.fact(output));
            }
            self.values[output.index()] = found;
        }
    }

    fn follow_rows(
        &self,
        node: &IrNode,
        inputs: &[Dependence],
        index: usize,
    ) -> Result<Dependence, BatchAxis> {
        self.program.ask(node, |op, cx| match self.follow_numbers(node, cx, inputs) {
            Some(found) => Ok(found),
            None => self.output(op, cx, inputs, index),
        })
    }

    /// The dependence of a list of sizes that follow from the inputs' shapes alone, whatever they were measured on.
    fn sizes(&self, fact: &Fact) -> Option<Dependence> {
        let Contents::Sizes(sizes) = &fact.contents else { return None };
        let is_given = |symbol: &Symbol| {
            self.program.definition(symbol).is_some_and(|(value, _)| self.program.inputs().contains(&value))
        };
        let mut are_given = !sizes.iter().any(Dim::is_unknown);
        sizes.iter().for_each(|size| size.visit_symbols(&mut |symbol| are_given &= is_given(symbol)));
        are_given.then(|| self.of_sizes(sizes))
    }

    fn of_sizes(&self, sizes: &[Dim]) -> Dependence {
        if sizes.iter().any(|size| self.varies(size)) { Dependence::Sizes } else { Dependence::None }
    }

    fn measure(&mut self, fact: &Fact) {
        let at_one = |size: &Dim| size.evaluate(&|_| Some(1)).map_or(1, |size| size.max(1) as usize);
        let elements = fact.shape.iter().flatten().map(at_one).fold(1, usize::saturating_mul);
        self.widest_row = self.widest_row.max(elements / at_one(&self.batch));
    }

    /// Whether a size involves the number of rows.
    fn varies(&self, size: &Dim) -> bool {
        let mut found = size.is_unknown();
        size.visit_symbols(&mut |symbol: &Symbol| found |= Some(symbol) == self.batch.as_symbol());
        found
    }

    /// How one output depends on the batch. The error is the rule that stands in the way.
    fn output(
        &self,
        op: &dyn Op,
        cx: &Infer,
        inputs: &[Dependence],
        index: usize,
    ) -> Result<Dependence, BatchAxis> {
        let (output, rule) =
            (cx.output(index), |input, axis| op.batch_axis(cx, input, axis).unwrap_or(BatchAxis::Unknown));
        let is_read = |input: usize| {
            cx.rank(input).is_ok_and(|rank| rank == 0)
                || cx.rank(input).is_err()
                || rule(input, 0) != BatchAxis::Unread
        };
        let read = || inputs.iter().enumerate().filter(|&(input, _)| cx.has(input) && is_read(input));
        if read().all(|(_, input)| matches!(input, Dependence::None)) {
            return if op.is_pure() { Ok(Dependence::None) } else { Err(BatchAxis::Unknown) };
        }
        if let Contents::Sizes(sizes) = &output.contents
            && !sizes.iter().any(Dim::is_unknown)
        {
            return Ok(self.of_sizes(sizes));
        }
        let (mut batched, mut shared) = (Vec::new(), Vec::new());
        for (input, dependence) in read() {
            match dependence {
                Dependence::Rows(layout) => batched.push((input, layout)),
                Dependence::Numbered(..) => return Err(BatchAxis::Unknown),
                _ if op.shape_input() == Some(input) => {}
                Dependence::None => shared.push(input),
                _ => return Err(BatchAxis::Unknown),
            }
        }
        let layout = match batched[..] {
            [(0, layout)] if op.only_reshapes(cx) => self.reshaped(cx, layout).ok_or(BatchAxis::Unknown)?,
            [] => self.broadcast(op, cx).ok_or(BatchAxis::Unknown)?,
            _ => {
                let moved = batched.iter().map(|&(input, layout)| match rule(input, layout.axis) {
                    BatchAxis::Becomes(axis) => Ok(Layout { axis, ..layout.clone() }),
                    other => Err(other),
                });
                moved
                    .process_results(|mut layouts| layouts.all_equal_value())?
                    .map_err(|_| BatchAxis::Unknown)?
            }
        };
        // An input without rows must offer each row the same.
        let is_alike = |&input: &usize| {
            cx.shape(input).is_ok_and(|shape| {
                let mut along =
                    (0..shape.len()).filter(|&axis| rule(input, axis) == BatchAxis::Becomes(layout.axis));
                along.all(|axis| shape[axis] == Dim::ONE || is_uniform(cx, input, axis))
            })
        };
        let axis = if index == 0 { layout.axis } else { op.batch_axis_in(index, layout.axis) };
        // A size that the shape rule cannot work out may hide the number of rows, if the op was given that number.
        let is_given_count =
            inputs.iter().any(|input| matches!(input, Dependence::Sizes)) && !op.only_reshapes(cx);
        let may_vary = |size: &Dim| self.varies(size) || is_given_count && has_new_symbol(cx, size);
        let keeps_rows = |shape: &[Dim]| {
            shape.get(axis) == Some(&layout.size)
                && shape.iter().enumerate().all(|(at, size)| at == axis || !may_vary(size))
        };
        let holds = shared.iter().all(is_alike)
            && (output.container.is_some() || output.shape.as_deref().is_some_and(keeps_rows));
        if holds { Ok(Dependence::Rows(Layout { axis, ..layout })) } else { Err(BatchAxis::Unknown) }
    }

    /// The rows of a value that is repeated for each of them, as by Expand or ConstantOfShape.
    fn broadcast(&self, op: &dyn Op, cx: &Infer) -> Option<Layout> {
        let is_kept = |axis| matches!(op.batch_axis(cx, 0, axis), Ok(BatchAxis::Becomes(_)));
        let only_repeats = op.shape_input()? == 0 || (0..cx.rank(0).ok()?).all(is_kept);
        let (axis, size) = cx.output(0).shape.as_ref()?.iter().find_position(|size| self.varies(size))?;
        let is_multiple = size.div_exact(&self.batch).is_some_and(|rest| !self.varies(&rest));
        (only_repeats && is_multiple).then(|| Layout { axis, outer: Dim::ONE, size: size.clone() })
    }

    /// Where a Reshape puts the rows: at the axis that has as many elements in front of them as before.
    fn reshaped(&self, cx: &Infer, layout: &Layout) -> Option<Layout> {
        let (old, new) = (cx.shape(0).ok()?, cx.output(0).shape.as_deref()?);
        let in_front = Dim::product(&old[..layout.axis]) * &layout.outer;
        new.iter().enumerate().find_map(|(axis, size)| {
            let outer = in_front.div_exact(&Dim::product(&new[..axis]))?;
            let inner = size.div_exact(&self.batch)?.div_exact(&outer)?;
            (!self.varies(&outer) && !self.varies(&inner)).then(|| Layout { axis, outer, size: size.clone() })
        })
    }
}

/// Whether an output's size has a symbol that no input has in its shape or among its sizes.
fn has_new_symbol(cx: &Infer, size: &Dim) -> bool {
    let (mut known, mut found) = (HashSet::new(), false);
    for fact in (0..cx.input_count()).flat_map(|input| cx.fact(input)) {
        let sizes = fact.shape.iter().flatten().cloned().chain(fact.sizes().unwrap_or_default());
        sizes.for_each(|size| size.visit_symbols(&mut |symbol| _ = known.insert(symbol.clone())));
    }
    size.visit_symbols(&mut |symbol| found |= !known.contains(symbol));
    found
}

/// Whether an input is a constant that repeats along an axis, as exporters make them for a fixed batch.
fn is_uniform(cx: &Infer, input: usize, axis: usize) -> bool {
    cx.constant(input).is_ok_and(|tensor| {
        let [_, size, inner] = around_axis(tensor.shape(), axis);
        let step = inner * tensor.dtype().size();
        !tensor.bytes().is_empty()
            && tensor.bytes().chunks(size * step).all(|block| block.chunks(step).all_equal())
    })
}
