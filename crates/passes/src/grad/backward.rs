//! What a rule works with.

use std::ops::{Deref, DerefMut};

use sardonyx_ops::schema;

use super::rules;
use crate::prelude::*;

/// A node, and the gradients of its outputs. A rule [gives](Self::give) those of its inputs.
pub struct Backward<'a> {
    to: &'a mut GraphRewriter,
    pub node: &'a Node,
    gradients: Vec<Option<String>>,
    varying: &'a HashSet<String>,
    /// Values, each with a term of its gradient.
    terms: Vec<(String, String)>,
    /// The inputs that the rule has dealt with.
    settled: Vec<usize>,
}

/// A number in each place of a value, in its type.
pub fn filled(to: &mut GraphRewriter, like: &str, number: f64) -> Result<String> {
    op!(to, Expand(Tensor::scalar(number).cast(to.dtype(like)?)?, op!(to, Shape(like))?))
}

impl<'a> Backward<'a> {
    pub fn apply(
        to: &'a mut GraphRewriter,
        node: &'a Node,
        gradients: Vec<Option<String>>,
        varying: &'a HashSet<String>,
    ) -> Result<Vec<(String, String)>> {
        let hint = "differentiate by values that come after it, or replace the node";
        let rule = rules::find(node)
            .ok_or_else(|| err!(Unsupported, "{} has no gradient", node.op_type).with_hint(hint))?;
        let mut backward = Self { to, node, gradients, varying, terms: Vec::new(), settled: Vec::new() };
        rule(&mut backward)?;
        match (0..node.inputs.len()).find(|input| backward.wants(*input) && !backward.settled.contains(input))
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
    pub fn reached(&self, output: usize) -> Option<String> {
        self.gradients.get(output).cloned().flatten()
    }

    pub fn gradient(&mut self, output: usize) -> Result<String> {
        let value = self.output(output);
        self.reached(output).map_or_else(|| self.zeros(value), Ok)
    }

    /// The first input, the first output, and the gradient of that.
    pub fn xyg(&mut self) -> Result<(&'a str, &'a str, String)> {
        Ok((self.input(0), self.output(0), self.gradient(0)?))
    }

    pub fn varies(&self, name: &str) -> bool {
        self.varying.contains(name)
    }

    pub fn wants(&self, input: usize) -> bool {
        self.varies(self.input(input))
    }

    /// Writes the gradient of an input, if that is wanted.
    pub fn give(&mut self, input: usize, write: impl FnOnce(&mut Self) -> Result<String>) -> Result<()> {
        if self.wants(input) {
            let term = write(self)?;
            self.give_to(self.input(input), term);
        }
        self.pass_over(input);
        Ok(())
    }

    /// The same for an input that was broadcast, from a gradient that has the output's shape.
    pub fn give_summed(
        &mut self,
        input: usize,
        write: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<()> {
        self.give(input, |r| write(r).and_then(|wide| r.summed_like(&wide, r.input(input), r.output(0))))
    }

    /// For a value that a subgraph uses.
    pub fn give_to(&mut self, value: &str, term: String) {
        self.terms.push((value.into(), term));
    }

    /// Says that an input gets nothing, or has been given its gradient by name.
    pub fn pass_over(&mut self, input: usize) {
        self.settled.push(input);
    }

    pub fn zeros(&mut self, like: &str) -> Result<String> {
        filled(self, like, 0.0)
    }

    pub fn shaped_like(&mut self, value: &str, like: &str) -> Result<String> {
        op!(self, Reshape(value, op!(self, Shape(like))?; allowzero = 1i64))
    }

    /// Sums a value that has the shape of `whole` over the axes along which `part` is broadcast to that.
    pub fn summed_like(&mut self, value: &str, part: &str, whole: &str) -> Result<String> {
        self.summed_but_for(value, part, whole, 0)
    }

    /// The same, leaving so many of the last axes alone.
    pub fn summed_but_for(&mut self, value: &str, part: &str, whole: &str, kept: usize) -> Result<String> {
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
        self.shaped_like(&value, part)
    }

    fn get<T>(&self, name: &str, read: impl Fn(&AttributeValue) -> Option<T>) -> Result<T> {
        let schema = self.target("").and_then(|opset| schema::find("", &self.node.op_type, opset));
        let default = schema.and_then(|schema| schema.attribute(name)?.default());
        let value = self.node.attribute(name).or(default.as_ref()).and_then(read);
        value.ok_or_else(|| err!(Invalid, "its attribute {name:?} is missing, or of the wrong type"))
    }

    /// An attribute, or its default.
    pub fn int(&self, name: &str) -> Result<i64> {
        self.get(name, AttributeValue::as_int)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.get(name, AttributeValue::as_float).map(f64::from)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.get(name, |value| value.as_text().map(String::from))
    }

    /// A list, or else so many of one number.
    pub fn list(&self, name: &str, default: i64, count: usize) -> Vec<i64> {
        let given =
            self.node.attribute(name).and_then(AttributeValue::as_ints).filter(|list| !list.is_empty());
        given.map_or_else(|| vec![default; count], <[i64]>::to_vec)
    }

    /// The attribute `axis` of the first input, counted from the front.
    pub fn axis(&self) -> Result<usize> {
        resolve_axis(self.int("axis")?, self.rank(self.input(0))?)
    }

    /// The node itself again, with other inputs.
    pub fn again(&mut self, inputs: &[(usize, &str)]) -> Result<String> {
        let (mut node, opset) = (self.node.clone(), self.target("").unwrap_or_default());
        for &(index, name) in inputs {
            node.inputs.resize(node.inputs.len().max(index + 1), String::new());
            node.inputs[index] = name.into();
        }
        Ok(self.add(node, opset)?.remove(0))
    }
}

impl Deref for Backward<'_> {
    type Target = GraphRewriter;

    fn deref(&self) -> &GraphRewriter {
        self.to
    }
}

impl DerefMut for Backward<'_> {
    fn deref_mut(&mut self) -> &mut GraphRewriter {
        self.to
    }
}
