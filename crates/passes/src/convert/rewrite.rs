//! What a rule in [`changes`](super::changes) works with.

use std::ops::{Deref, DerefMut};

use sardonyx_ir::{Arg, resolve_axes};
use sardonyx_ops::schema::Schema;

use crate::prelude::*;

/// A node on its way from one version of its operator to the next, or to the one before.
///
/// A rule edits the node into the new form, or [gives](Self::give) the values that take its place. Nodes that
/// it writes with `op!` have the newest form, and find their own way to the target.
pub struct Rewrite<'a> {
    to: &'a mut GraphRewriter,
    pub node: &'a mut Node,
    /// The version that it comes from.
    schema: &'static Schema,
    /// The opset that it goes to in this step.
    pub opset: i64,
    replacement: Option<Vec<String>>,
}

impl<'a> Rewrite<'a> {
    pub fn new(to: &'a mut GraphRewriter, node: &'a mut Node, schema: &'static Schema, opset: i64) -> Self {
        Self { to, node, schema, opset, replacement: None }
    }

    pub fn into_replacement(self) -> Option<Vec<String>> {
        self.replacement
    }

    /// It cannot fail, but returns a result so that it can end a rule.
    pub fn give(&mut self, values: impl IntoIterator<Item = String>) -> Result<()> {
        self.replacement = Some(values.into_iter().collect());
        Ok(())
    }

    /// Writes the node as it is now, in the new form, so that the rule can go on from its outputs.
    pub fn emit(&mut self) -> Result<Vec<String>> {
        let outputs = self.to.add(self.node.clone(), self.opset)?;
        ensure!(!outputs.is_empty(), "it has no output");
        Ok(outputs)
    }

    /// Fails, which leaves the node to be written out of others if it can be.
    pub fn lacks<T>(&self, what: &str) -> Result<T> {
        match self.opset < self.schema.since {
            true => bail!(Unsupported, "before opset {}, the operator has no {what}", self.schema.since),
            false => bail!(Unsupported, "from opset {} on, the operator has no {what}", self.opset),
        }
    }

    /// Empty if it is left out.
    pub fn input(&self, index: usize) -> String {
        self.node.input(index).unwrap_or_default().into()
    }

    /// Whether an input is there, and not known to be empty.
    pub fn has_input(&self, index: usize) -> bool {
        self.node.input(index).is_some_and(|name| self.fact(name).and_then(Fact::count) != Some(0))
    }

    /// A number takes the type of the first input.
    pub fn set_input(&mut self, index: usize, value: impl ToArg) -> Result<()> {
        let name = match value.to_arg() {
            Arg::Name(name) => name,
            Arg::Constant(tensor) => self.constant(tensor),
            Arg::Real(number) => self.like_first(Tensor::scalar(number))?,
            Arg::Integer(number) => self.like_first(Tensor::scalar(number))?,
        };
        let count = self.node.inputs.len().max(index + 1);
        self.node.inputs.resize(count, String::new());
        self.node.inputs[index] = name;
        Ok(())
    }

    fn like_first(&mut self, number: Tensor) -> Result<String> {
        let typed = number.cast(self.dtype(&self.input(0))?)?;
        Ok(self.constant(typed))
    }

    /// Leaves out an input, and gives its elements, which must be constant.
    pub fn take_input(&mut self, index: usize) -> Result<Option<Tensor>> {
        let tensor = self.has_input(index).then(|| self.tensor(&self.input(index))).transpose()?;
        self.set_input(index, "")?;
        Ok(tensor)
    }

    pub fn take_ints(&mut self, index: usize) -> Result<Option<Vec<i64>>> {
        self.take_input(index)?
            .map(|tensor| Ok(tensor.cast(DType::I64)?.as_slice::<i64>()?.to_vec()))
            .transpose()
    }

    /// Turns a list of integers from an input into an attribute.
    pub fn input_to_list(&mut self, index: usize, name: &str) -> Result<()> {
        self.take_ints(index)?.into_iter().for_each(|values| self.set(name, values));
        Ok(())
    }

    pub fn list_to_input(&mut self, name: &str, index: usize) -> Result<()> {
        let values = self.list(name);
        self.remove(name);
        values.map_or(Ok(()), |values| self.set_input(index, values))
    }

    fn get<T>(&self, name: &str, read: impl Fn(&AttributeValue) -> Option<T>) -> Result<T> {
        let default = self.schema.attribute(name).and_then(|formal| formal.default());
        let value = self.node.attribute(name).or(default.as_ref()).and_then(read);
        value.ok_or_else(|| err!(Invalid, "its attribute {name:?} is missing, or of the wrong type"))
    }

    /// An attribute, or its default in the version that the node comes from.
    pub fn int(&self, name: &str) -> Result<i64> {
        self.get(name, AttributeValue::as_int)
    }

    pub fn float(&self, name: &str) -> Result<f32> {
        self.get(name, AttributeValue::as_float)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.get(name, |value| value.as_text().map(String::from))
    }

    pub fn list(&self, name: &str) -> Option<Vec<i64>> {
        self.node.attribute(name)?.as_ints().map(<[i64]>::to_vec)
    }

    pub fn set(&mut self, name: &str, value: impl Into<AttributeValue>) {
        self.node.set_attribute(name, value);
    }

    pub fn remove(&mut self, name: &str) {
        self.node.remove_attribute(name);
    }

    /// Axes of the first input, counted from the front. Its rank is asked for only if that is needed.
    pub fn counted_from_front(&self, axes: &[i64], extra_rank: usize) -> Result<Vec<i64>> {
        if axes.iter().all(|&axis| axis >= 0) {
            return Ok(axes.to_vec());
        }
        Ok(signed(resolve_axes(axes, self.rank(&self.input(0))? + extra_rank)?))
    }
}

impl Deref for Rewrite<'_> {
    type Target = GraphRewriter;

    fn deref(&self) -> &GraphRewriter {
        self.to
    }
}

impl DerefMut for Rewrite<'_> {
    fn deref_mut(&mut self) -> &mut GraphRewriter {
        self.to
    }
}
