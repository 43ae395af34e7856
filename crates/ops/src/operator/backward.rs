//! Gradient rules: reverse-mode differentiation of one node. Rules see nodes in the form of opset 21 or later.

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};

use crate::prelude::*;

/// How an operator is differentiated.
#[derive(Clone, Copy)]
pub enum Gradient {
    /// Through the ops that it is [lowered](Lower) to. A primitive without a rule has no gradient.
    OfLowering,
    /// Through the nodes that this rule replaces it with.
    OfDecomposition(Rule),
    /// Its outputs are piecewise constant, or depend only on shapes.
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
    /// Applies the node's rule. Gives values, each with a term of its gradient.
    pub fn apply(
        to: &'a mut dyn Writer,
        node: &'a Node,
        gradients: Vec<Option<String>>,
        varying: &'a HashSet<String>,
    ) -> Result<Vec<(String, String)>> {
        let hint = "differentiate by values that come after it, or replace the node";
        let Gradient::Rule(rule) = Gradient::of(node) else {
            return Err(err!(Unsupported, "{} has no gradient", node.op_type).with_hint(hint));
        };
        let mut backward = Self { to, node, gradients, varying, terms: Vec::new(), settled: Vec::new() };
        rule(&mut backward)?;
        match (0..node.inputs.len())
            .find(|input| backward.needs_grad(*input) && !backward.settled.contains(input))
        {
            Some(input) => {
                Err(err!(Unsupported, "it has no gradient by its input {:?}", node.inputs[input])
                    .with_hint(hint))
            }
            None => Ok(backward.terms),
        }
    }

    /// Empty if it is left out.
    pub fn input(&self, index: usize) -> &'a str {
        self.node.input(index).unwrap_or_default()
    }

    pub fn output(&self, index: usize) -> &'a str {
        self.node.output(index).unwrap_or_default()
    }

    /// The gradient of an output, unless nothing that matters uses it.
    pub fn nonzero_output_grad(&self, output: usize) -> Option<String> {
        self.gradients.get(output).cloned().flatten()
    }

    pub fn output_grad(&mut self, output: usize) -> Result<String> {
        let value = self.output(output);
        self.nonzero_output_grad(output).map_or_else(|| self.zeros_like(value), Ok)
    }

    /// The first input, the first output, and the gradient of that.
    pub fn input_output_grad(&mut self) -> Result<(&'a str, &'a str, String)> {
        Ok((self.input(0), self.output(0), self.output_grad(0)?))
    }

    pub fn requires_grad(&self, name: &str) -> bool {
        self.varying.contains(name)
    }

    pub fn needs_grad(&self, input: usize) -> bool {
        self.requires_grad(self.input(input))
    }

    /// Writes the gradient of an input, if that is wanted.
    pub fn set_grad(&mut self, input: usize, write: impl FnOnce(&mut Self) -> Result<String>) -> Result<()> {
        if self.needs_grad(input) {
            let term = write(self)?;
            self.add_grad(self.input(input), term);
        }
        self.skip_grad(input);
        Ok(())
    }

    /// The same for an input that was broadcast, from a gradient that has the output's shape.
    pub fn set_broadcast_grad(
        &mut self,
        input: usize,
        write: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<()> {
        self.set_grad(input, |cx| {
            write(cx).and_then(|wide| cx.sum_to_shape_of(&wide, cx.input(input), cx.output(0)))
        })
    }

    /// For a value that a subgraph uses.
    pub fn add_grad(&mut self, value: &str, term: String) {
        self.terms.push((value.into(), term));
    }

    /// Says that an input gets nothing, or has been given its gradient by name.
    pub fn skip_grad(&mut self, input: usize) {
        self.settled.push(input);
    }

    pub fn zeros_like(&mut self, like: &str) -> Result<String> {
        self.full_like(like, 0.0)
    }

    pub fn reshape_like_input(&mut self, value: &str, input: usize) -> Result<String> {
        self.to.reshape_like(value, self.node.input(input).unwrap_or_default())
    }

    /// Sums a value that has the shape of `whole` over the axes along which `part` is broadcast to that.
    pub fn sum_to_shape_of(&mut self, value: &str, part: &str, whole: &str) -> Result<String> {
        self.sum_batch_axes(value, part, whole, 0)
    }

    /// The same, leaving so many of the last axes alone.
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
        // Only a run tells whether these are 1.
        let sizes = op!(self, Gather(op!(self, Shape(part))?, signed(doubtful.clone())))?;
        let axes = op!(self, Compress(signed(doubtful), op!(self, Equal(sizes, 1))?; axis = 0i64))?;
        value = op!(self, ReduceSum(value, axes; noop_with_empty_axes = 1i64))?;
        self.reshape_like(&value, part)
    }

    pub fn parse<T: Read>(&self) -> Result<T> {
        parse(self.to, self.node)
    }

    /// The node itself again, with other inputs.
    pub fn reapply(&mut self, inputs: &[(usize, &str)]) -> Result<String> {
        let (mut node, opset) = (self.node.clone(), self.opset("").unwrap_or_default());
        for &(index, name) in inputs {
            node.inputs.resize(node.inputs.len().max(index + 1), String::new());
            node.inputs[index] = name.into();
        }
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

/// Has a node give its optional second output, such as a mask, which its gradient needs.
pub fn add_second_output(to: &mut dyn Writer, node: &mut Node) -> Result<()> {
    if node.output(1).is_none() && node.output(0).is_some() {
        node.outputs.truncate(1);
        node.outputs.push(to.fresh_name("chosen"));
    }
    Ok(())
}
