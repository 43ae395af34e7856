//! Version adapters: the rules that take a node from one version of its operator to a neighbouring one.

use std::ops::{Deref, DerefMut};

use super::read::schema_in;
use crate::prelude::*;
use crate::schema::Schema;

pub type Rule = fn(&mut Rewrite) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Copy)]
pub struct Adapter {
    pub direction: Direction,
    pub version: i64,
    pub rule: Rule,
}

/// An adapter that upgrades a node from the previous version to `version`.
pub const fn up(version: i64, rule: Rule) -> Adapter {
    Adapter { direction: Direction::Up, version, rule }
}

/// An adapter that downgrades a node from `version` to the previous one, or decomposes it if there is none.
pub const fn down(version: i64, rule: Rule) -> Adapter {
    Adapter { direction: Direction::Down, version, rule }
}

/// The context of a version adapter: a node that is being converted to a neighbouring version of its operator.
///
/// A rule edits the node into the new form, or [replaces](Self::replace_with) it. Nodes that
/// it emits with `op!` have the newest form, and are converted to the target opset in turn.
pub struct Rewrite<'a> {
    to: &'a mut dyn Writer,
    pub node: &'a mut Node,
    /// The schema of the source version.
    schema: &'static Schema,
    /// The opset that this step converts the node to.
    pub next_opset: i64,
    replacement: Option<Vec<String>>,
}

impl<'a> Rewrite<'a> {
    pub fn new(to: &'a mut dyn Writer, node: &'a mut Node, schema: &'static Schema, opset: i64) -> Self {
        Self { to, node, schema, next_opset: opset, replacement: None }
    }

    /// A context for a node that stays in the graph's own opset.
    pub fn in_graph(to: &'a mut dyn Writer, node: &'a mut Node) -> Result<Self> {
        let (schema, opset) = schema_in(to, node)?;
        Ok(Self::new(to, node, schema, opset))
    }

    pub fn into_replacement(self) -> Option<Vec<String>> {
        self.replacement
    }

    /// Replaces the node's outputs with `values`. Never fails, but returns a `Result` so that it can end a rule.
    pub fn replace_with(&mut self, values: impl IntoIterator<Item = String>) -> Result<()> {
        self.replacement = Some(values.into_iter().collect());
        Ok(())
    }

    /// Emits the node as edited so far, in the new form, so that the rule can build on its outputs.
    pub fn emit(&mut self) -> Result<Vec<String>> {
        let outputs = self.to.add(self.node.clone(), self.next_opset)?;
        ensure!(!outputs.is_empty(), "it has no output");
        Ok(outputs)
    }

    /// Fails because the target version lacks `what`. The converter then decomposes the node if it can.
    pub fn lacks<T>(&self, what: &str) -> Result<T> {
        match self.next_opset < self.schema.since {
            true => bail!(Unsupported, "before opset {}, the operator has no {what}", self.schema.since),
            false => bail!(Unsupported, "from opset {} on, the operator has no {what}", self.next_opset),
        }
    }

    /// An input's name, which is empty if the input is omitted.
    pub fn input(&self, index: usize) -> String {
        self.node.input(index).unwrap_or_default().into()
    }

    /// Whether an input is there, and not known to be empty.
    pub fn has_input(&self, index: usize) -> bool {
        self.node.input(index).is_some_and(|name| self.fact(name).and_then(Fact::count) != Some(0))
    }

    /// Sets an input. A plain number becomes a constant of the first input's type.
    pub fn set_input(&mut self, index: usize, value: impl ToArg) -> Result<()> {
        let name = match value.to_arg() {
            Arg::Name(name) => name,
            Arg::Constant(tensor) => self.constant(tensor),
            Arg::Real(number) => self.like_first(Tensor::scalar(number))?,
            Arg::Integer(number) => self.like_first(Tensor::scalar(number))?,
        };
        set_input(self.node, index, name);
        Ok(())
    }

    fn like_first(&mut self, number: Tensor) -> Result<String> {
        let typed = number.cast(self.dtype(&self.input(0))?)?;
        Ok(self.constant(typed))
    }

    /// Removes an input, which must be constant, and returns its value.
    pub fn take_input(&mut self, index: usize) -> Result<Option<Tensor>> {
        let tensor = self.has_input(index).then(|| self.tensor(&self.input(index))).transpose()?;
        self.set_input(index, "")?;
        Ok(tensor)
    }

    pub fn take_ints(&mut self, index: usize) -> Result<Option<Vec<i64>>> {
        self.take_input(index)?.map(|tensor| Ok(ints_of(&tensor)?.into_vec())).transpose()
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

    /// A reader of the node's attributes under the source version's schema.
    pub fn reader(&self) -> NodeReader<'_> {
        NodeReader::new(self.node, self.schema, None)
    }

    pub fn parse<T: Read>(&self) -> Result<T> {
        T::read(&mut self.reader())
    }

    /// An attribute, or its default.
    pub fn int(&self, name: &str) -> Result<i64> {
        self.reader().or_default(name, AttributeValue::as_int)
    }

    pub fn float(&self, name: &str) -> Result<f32> {
        self.reader().or_default(name, AttributeValue::as_float)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.reader().or_default(name, |value| value.as_text().map(String::from))
    }

    pub fn list(&self, name: &str) -> Option<Vec<i64>> {
        self.reader().or_default(name, |value| value.as_ints().map(<[i64]>::to_vec)).ok()
    }

    pub fn set(&mut self, name: &str, value: impl Into<AttributeValue>) {
        self.node.set_attribute(name, value);
    }

    pub fn remove(&mut self, name: &str) {
        self.node.remove_attribute(name);
    }

    /// Removes an attribute. Returns a `Result` so that the call can be a whole rule.
    pub fn discard(&mut self, name: &str) -> Result<()> {
        self.remove(name);
        Ok(())
    }

    /// Replaces the node with one of another operator, in the new form.
    pub fn rename(&mut self, op_type: &str) -> Result<()> {
        self.node.op_type = op_type.into();
        let outputs = self.emit()?;
        self.replace_with(outputs)
    }

    /// Replaces the node with `function` of its first input. 16-bit floats are computed in `f32` and rounded once.
    pub fn in_single_precision(&mut self, function: fn(&mut Self, &str) -> Result<String>) -> Result<()> {
        let x = self.input(0);
        let dtype = self.dtype(&x)?;
        let wide = self.cast(&x, if dtype.is_half() { DType::F32 } else { dtype })?;
        let result = function(self, &wide)?;
        let narrow = self.cast(&result, dtype)?;
        self.replace_with([narrow])
    }

    /// Makes axes of the first input non-negative. The input's rank need be known only if an axis is negative.
    pub fn counted_from_front(&self, axes: &[i64], extra_rank: usize) -> Result<Vec<i64>> {
        if axes.iter().all(|&axis| axis >= 0) {
            return Ok(axes.to_vec());
        }
        Ok(signed(resolve_axes(axes, self.rank(&self.input(0))? + extra_rank)?))
    }
}

impl<'a> Deref for Rewrite<'a> {
    type Target = dyn Writer + 'a;

    fn deref(&self) -> &Self::Target {
        self.to
    }
}

impl DerefMut for Rewrite<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.to
    }
}

/// Makes `axis` non-negative, as opsets before 11 require.
pub fn axis_from_front(cx: &mut Rewrite) -> Result<()> {
    if let Ok(axis @ ..0) = cx.int("axis") {
        let axis = cx.counted_from_front(&[axis], 0)?[0];
        cx.set("axis", axis);
    }
    Ok(())
}

/// Makes `axes` non-negative. They index a tensor whose rank is the first input's plus `extra_rank`.
pub fn axes_from_front(cx: &mut Rewrite, extra_rank: usize) -> Result<()> {
    if let Some(axes) = cx.list("axes") {
        let axes = cx.counted_from_front(&axes, extra_rank)?;
        cx.set("axes", axes);
    }
    Ok(())
}

/// Sets a node's input, and omits any earlier ones that it lacks.
pub(super) fn set_input(node: &mut Node, index: usize, name: String) {
    node.inputs.resize(node.inputs.len().max(index + 1), String::new());
    node.inputs[index] = name;
}
