//! Making a static axis dynamic. The comments call it the freed axis, and its former size the old size.
//!
//! The axis gets a symbolic dimension, which shape inference propagates. Each node that it reaches must be
//! [proved](proof) to work at other sizes. Where an exporter hard-coded the old size in a [Reshape](reshape) or in a
//! [constant](constants), the node is rewritten first.

mod averages;
mod constants;
mod indexing;
mod proof;
mod reshape;

use averages::Reduced;
use sardonyx_graph::Symbol;
use sardonyx_ir::program::ValueId;

use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::eliminate_dead_code;

/// The temporary `dim_param` of the freed axis, which no file uses.
pub const MARKER: &str = "\0";

/// The value of every other symbolic dimension when sizes are compared as numbers. It has many divisors.
const OTHER_SIZE: i64 = 960;

/// Where the freed axis lies in an axis that a Reshape may have merged it into.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Layout {
    /// The product of the sizes that were merged in front of the freed axis.
    outer: i64,
    /// The old size of the freed axis.
    size: i64,
}

/// What is known of a value that depends on the freed axis.
#[derive(Clone, Default)]
struct Trace {
    /// The layout of each axis whose size depends on the freed axis.
    layouts: Vec<(usize, Layout)>,
    /// Whether shape inference has lost track of the freed axis, so that an unknown dimension may contain it.
    is_lost: bool,
    reduced: Option<Reduced>,
    /// Whether the value is computed from indices along the freed axis.
    has_positions: bool,
}

pub struct FreeAxis {
    symbol: Dim,
    old: i64,
    /// Every node must work at one of these sizes.
    trials: Vec<i64>,
    traces: HashMap<ValueId, Trace>,
}

const EXPORT_AGAIN: &str = "export the model again with this axis dynamic";

fn refusal(node: &Node, reason: &str) -> Error {
    err!(Unsupported, "{node} {reason}").with_hint(EXPORT_AGAIN)
}

impl FreeAxis {
    pub fn new(old: i64, new: &AxisSize) -> Self {
        let trials = match *new {
            AxisSize::Value(size) => vec![size],
            // Twice and half the old size, as an image may need to be a multiple of a stride. Not 1, which broadcasts.
            _ => [old.saturating_mul(2), old / 2].into_iter().filter(|&size| size > 1).collect(),
        };
        Self { symbol: Dim::named(MARKER), old, trials, traces: HashMap::new() }
    }

    fn is_marker(&self, symbol: &Symbol) -> bool {
        Some(symbol) == self.symbol.as_symbol()
    }

    fn varies(&self, size: &Dim) -> bool {
        let mut found = false;
        size.visit_symbols(&mut |symbol| found |= self.is_marker(symbol));
        found
    }

    /// Evaluates a dimension with the freed axis at `freed`, and every other symbol at [`OTHER_SIZE`].
    fn at(&self, size: &Dim, freed: i64) -> Option<i64> {
        size.evaluate(&|symbol| Some(if self.is_marker(symbol) { freed } else { OTHER_SIZE }))
    }

    /// Like [`at`](Self::at), but `None` if the dimension depends on another symbol.
    fn exactly_at(&self, size: &Dim, freed: i64) -> Option<i64> {
        size.evaluate(&|symbol| self.is_marker(symbol).then_some(freed))
    }

    fn old_shape(&self, shape: &[Dim]) -> Option<Vec<i64>> {
        shape.iter().map(|size| self.at(size, self.old)).collect()
    }

    fn trace(&self, rewriter: &GraphRewriter, name: &str) -> Option<&Trace> {
        self.traces.get(&rewriter.env.value(name)?)
    }

    /// Each axis of a value that depends on the freed axis, with its size and layout.
    fn varying_axes(&self, rewriter: &GraphRewriter, name: &str) -> Vec<(usize, Dim, Layout)> {
        let traced = self.trace(rewriter, name).map_or(&[][..], |trace| &trace.layouts);
        let sizes = rewriter.dims(name).unwrap_or_default().into_iter().enumerate();
        let describe = |(axis, size): (usize, Dim)| {
            let before = self.at(&size, self.old)?;
            // A Concat or a Tile puts whole copies of the axis one after another.
            let is_repeated = self.old == 1 && self.exactly_at(&size, 2) == before.checked_mul(2);
            let whole = if is_repeated {
                Layout { outer: before, size: 1 }
            } else {
                Layout { outer: 1, size: before }
            };
            let layout = traced.iter().find(|(own, _)| *own == axis).map_or(whole, |(_, layout)| *layout);
            Some((axis, size, layout))
        };
        sizes.filter(|(_, size)| self.varies(size)).filter_map(describe).collect()
    }

    /// Whether the layout is a guess: an axis of size 1 leaves no sign of which neighbour a Reshape merged it with.
    fn is_guessed(&self, size: &Dim, layout: Layout) -> bool {
        layout.size == 1 && self.at(size, self.old) != Some(1)
    }

    fn reaches(&self, rewriter: &GraphRewriter, name: &str) -> bool {
        let sizes = rewriter.fact(name).and_then(Fact::sizes).unwrap_or_default();
        self.trace(rewriter, name).is_some()
            || sizes.iter().chain(&rewriter.dims(name).unwrap_or_default()).any(|size| self.varies(size))
    }

    /// Records the traces of a node's outputs. An output axis inherits the layout of an input axis of equal size.
    fn follow(
        &mut self,
        rewriter: &GraphRewriter,
        node: &Node,
        reshaped: Option<Vec<(usize, Layout)>>,
    ) -> Result<()> {
        let given: Vec<_> = node.used_names().flat_map(|name| self.varying_axes(rewriter, name)).collect();
        let traces: Vec<_> =
            node.used_names().filter_map(|name| self.trace(rewriter, name).cloned()).collect();
        for output in node.named_outputs() {
            let Some(value) = rewriter.env.value(output).filter(|value| !self.traces.contains_key(value))
            else {
                continue;
            };
            let mut layouts = reshaped.clone().unwrap_or_default();
            let own = self.varying_axes(rewriter, output);
            for (axis, size, _) in own.iter().filter(|_| reshaped.is_none()) {
                let mut sources =
                    given.iter().filter(|(_, other, _)| other == size).map(|(.., layout)| *layout);
                let Some(layout) = sources.next() else { continue };
                if sources.any(|other| other != layout) {
                    return Err(refusal(node, "takes values that hold the axis in different places"));
                }
                layouts.push((*axis, layout));
            }
            let is_new = |size: &Dim| {
                let is_given = |name: &str| rewriter.dims(name).is_ok_and(|shape| shape.contains(size));
                matches!(size.as_symbol(), Some(Symbol::Anonymous(_))) && !node.used_names().any(is_given)
            };
            let is_lost = rewriter.dims(output).map_or(true, |shape| {
                let is_open = shape.iter().any(|size| size.known().is_none());
                own.is_empty()
                    && (shape.iter().any(is_new) || is_open && traces.iter().any(|trace| trace.is_lost))
            });
            let reduced =
                self.reduced_by(rewriter, node).or_else(|| traces.iter().find_map(|trace| trace.reduced));
            let reduced = reduced.filter(|_| own.is_empty() || node.op_type.starts_with("Reduce"));
            let has_positions = self.finds_positions(rewriter, node)
                || !node.is("Shape") && traces.iter().any(|trace| trace.has_positions);
            self.traces.insert(value, Trace { layouts, is_lost, reduced, has_positions });
        }
        Ok(())
    }
}

impl Pass for FreeAxis {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        rewriter.stem = node.named_outputs().next().unwrap_or_default().into();
        let is_reached = node.used_names().any(|name| self.reaches(rewriter, name));
        let mut layouts = None;
        if is_reached && node.is("Reshape") {
            layouts = self.rewrite_reshape(rewriter, &mut node)?;
        }
        let callee = rewriter.env.definitions.callee(&node);
        if let Some(callee) = callee.filter(|_| is_reached)
            && !rewriter.rewrite_call(self, callee, &node)?.initializers.is_empty()
        {
            return Err(refusal(&node, "calls a function that has the old size hard-coded"));
        }
        rewriter.visit(self, &mut node)?;
        if is_reached {
            if node.subgraphs().next().is_some() {
                // The node's outputs were inferred before its subgraphs were rewritten, so infer them again.
                rewriter.visit(&mut Keep, &mut node)?;
            }
            if node.is("Flatten") {
                layouts = self.flattened(rewriter, &node);
            }
            if let (Err(refusal), None) = (self.prove(rewriter, &node), callee) {
                node = self.with_dynamic_constants(rewriter, &node).ok_or(refusal)?;
            }
            self.follow(rewriter, &node, layouts)?;
        }
        rewriter.push(node);
        Ok(())
    }

    fn finish(&mut self, rewriter: &mut GraphRewriter, graph: &mut Graph) -> Result<()> {
        for output in graph.outputs.iter().filter(|_| rewriter.path().is_empty()) {
            let axes = self.varying_axes(rewriter, &output.name);
            if axes.iter().any(|(axis, size, layout)| *axis > 0 && self.is_guessed(size, *layout)) {
                let name = &output.name;
                let error = err!(Unsupported, "it is not clear which axis of {name:?} holds the freed one");
                return Err(error.with_hint(EXPORT_AGAIN));
            }
        }
        eliminate_dead_code(graph, |name| rewriter.uses(name) == Some(0));
        Ok(())
    }
}
