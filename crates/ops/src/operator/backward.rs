//! Gradient rules: reverse-mode differentiation of one node. Rules see nodes in the form of opset 21 or later.

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};

use crate::prelude::*;

/// How an operator is differentiated.
#[derive(Clone, Copy)]
pub enum Gradient {
    /// Differentiate the ops that the operator is [lowered](Lower) to. A primitive op without a rule has no gradient.
    OfLowering,
    /// Differentiate the nodes that this rule decomposes the operator into.
    OfDecomposition(Rule),
    /// The outputs are piecewise constant, or depend only on shapes.
    Zero,
    Rule(fn(&mut Backward) -> Result<()>),
}

impl Gradient {
    pub fn of(node: &Node) -> Self {
        find_for(node).map_or(Self::OfLowering, |operator| operator.gradient)
    }
}

/// A node, and the gradients of its outputs. A rule [sets](Self::set_grad) those of its inputs.
pub struct Backward<'a> {
    to: &'a mut dyn Writer,
    pub node: &'a Node,
    gradients: Vec<Option<String>>,
    varying: &'a HashSet<String>,
    terms: Vec<(String, String)>,
    /// The inputs that the rule has dealt with.
    settled: Vec<usize>,
}

impl<'a> Backward<'a> {
    /// Applies the node's gradient rule. Returns pairs of a value's name and a term to add to its gradient.
    pub fn apply(
        to: &'a mut dyn Writer,
        node: &'a Node,
        gradients: Vec<Option<String>>,
        varying: &'a HashSet<String>,
    ) -> Result<Vec<(String, String)>> {
        let hint = "differentiate with respect to values that come after it, or replace the node";
        let Gradient::Rule(rule) = Gradient::of(node) else {
            return Err(err!(Unsupported, "{} has no gradient", node.op_type).with_hint(hint));
        };
        let mut backward = Self { to, node, gradients, varying, terms: Vec::new(), settled: Vec::new() };
        rule(&mut backward)?;
        let is_missing = |input: &usize| backward.needs_grad(*input) && !backward.settled.contains(input);
        let Some(input) = (0..node.inputs.len()).find(is_missing) else { return Ok(backward.terms) };
        let name = &node.inputs[input];
        Err(err!(Unsupported, "it has no gradient with respect to its input {name:?}").with_hint(hint))
    }

    /// An input's name, which is empty if the input is omitted.
    pub fn input(&self, index: usize) -> &'a str {
        self.node.input(index).unwrap_or_default()
    }

    pub fn output(&self, index: usize) -> &'a str {
        self.node.output(index).unwrap_or_default()
    }

    /// The gradient of an output, or `None` if no gradient flows into that output.
    pub fn nonzero_output_grad(&self, output: usize) -> Option<String> {
        self.gradients.get(output).cloned().flatten()
    }

    pub fn output_grad(&mut self, output: usize) -> Result<String> {
        let value = self.output(output);
        self.nonzero_output_grad(output).map_or_else(|| self.zeros_like(value), Ok)
    }

    /// The first input, the first output, and that output's gradient.
    pub fn input_output_and_grad(&mut self) -> Result<(&'a str, &'a str, String)> {
        Ok((self.input(0), self.output(0), self.output_grad(0)?))
    }

    pub fn requires_grad(&self, name: &str) -> bool {
        self.varying.contains(name)
    }

    pub fn needs_grad(&self, input: usize) -> bool {
        self.requires_grad(self.input(input))
    }

    /// Emits the gradient of an input, if the input requires one.
    pub fn set_grad(&mut self, input: usize, write: impl FnOnce(&mut Self) -> Result<String>) -> Result<()> {
        if self.needs_grad(input) {
            let term = write(self)?;
            self.add_grad(self.input(input), term);
        }
        self.skip_grad(input);
        Ok(())
    }

    /// Like [`Self::set_grad`] for a broadcast input: `write` gives a gradient of the output's shape, to be summed.
    pub fn set_broadcast_grad(
        &mut self,
        input: usize,
        write: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<()> {
        self.set_grad(input, |cx| {
            write(cx).and_then(|wide| cx.sum_to_shape_of(&wide, cx.input(input), cx.output(0)))
        })
    }

    /// Adds a term to the gradient of a value by name, as for a subgraph's implicit input.
    pub fn add_grad(&mut self, value: &str, term: String) {
        self.terms.push((value.into(), term));
    }

    /// Marks an input as handled: it has no gradient, or got one through [`Self::add_grad`].
    pub fn skip_grad(&mut self, input: usize) {
        self.settled.push(input);
    }

    pub fn zeros_like(&mut self, like: &str) -> Result<String> {
        self.full_like(like, 0.0)
    }

    pub fn reshape_like_input(&mut self, value: &str, input: usize) -> Result<String> {
        self.to.reshape_like(value, self.node.input(input).unwrap_or_default())
    }

    /// Undoes broadcasting: sums `value`, which has the shape of `whole`, down to the shape of `part`.
    pub fn sum_to_shape_of(&mut self, value: &str, part: &str, whole: &str) -> Result<String> {
        self.sum_batch_axes(value, part, whole, 0)
    }

    /// Like [`Self::sum_to_shape_of`], but leaves the last `kept` axes alone.
    pub fn sum_batch_axes(&mut self, value: &str, part: &str, whole: &str, kept: usize) -> Result<String> {
        let (own, all) = (self.dims(part)?, self.dims(whole)?);
        ensure!(own.len().saturating_sub(kept) <= all.len(), "{whole:?} is declared with too few axes");
        let (extra, mut value) = (all.len().saturating_sub(own.len()), value.to_owned());
        let differing = (0..own.len().saturating_sub(kept))
            .filter(|&axis| own[axis].is_unknown() || own[axis] != all[axis + extra]);
        let (ones, doubtful): (Vec<_>, Vec<_>) = differing
            .filter(|&axis| own[axis].known().is_none_or(|size| size == 1))
            .partition(|&axis| own[axis] == Dim::ONE);
        if extra > 0 {
            value = op!(self, ReduceSum(value, signed(0..extra); keepdims = 0i64))?;
        }
        if !ones.is_empty() {
            value = op!(self, ReduceSum(value, signed(ones)))?;
        }
        if doubtful.is_empty() {
            return Ok(value);
        }
        // Whether these axes have size 1 is known only at run time.
        let sizes = op!(self, Gather(op!(self, Shape(part))?, signed(doubtful.clone())))?;
        let axes = op!(self, Compress(signed(doubtful), op!(self, Equal(sizes, 1))?; axis = 0i64))?;
        value = op!(self, ReduceSum(value, axes; noop_with_empty_axes = 1i64))?;
        self.reshape_like(&value, part)
    }

    pub fn parse<T: Read>(&self) -> Result<T> {
        parse(self.to, self.node)
    }

    /// Emits a copy of the node with some inputs replaced.
    pub fn reapply(&mut self, inputs: &[(usize, &str)]) -> Result<String> {
        let (mut node, opset) = (self.node.clone(), self.opset("").unwrap_or_default());
        inputs.iter().for_each(|&(index, name)| super::rewrite::set_input(&mut node, index, name.into()));
        Ok(self.add(node, opset)?.remove(0))
    }
}

impl<'a> Deref for Backward<'a> {
    type Target = dyn Writer + 'a;

    fn deref(&self) -> &Self::Target {
        self.to
    }
}

impl DerefMut for Backward<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.to
    }
}

/// Enables a node's optional second output, such as a mask, which its gradient needs.
pub fn add_second_output(to: &mut dyn Writer, node: &mut Node) -> Result<()> {
    if node.output(1).is_none() && node.output(0).is_some() {
        node.outputs.truncate(1);
        node.outputs.push(to.fresh_name("chosen"));
    }
    Ok(())
}
