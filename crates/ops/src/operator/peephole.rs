//! Peephole rules, with which `simplify` drops a node or merges it with its producers.

use crate::prelude::*;

/// Emits a simpler equivalent of a node's only output, if there is one, and returns its name.
pub type Simplification = fn(&mut Match) -> Result<Option<String>>;

/// The node that a peephole rule is tried on, and the graph built so far.
pub struct Match<'a> {
    pub to: &'a mut dyn Writer,
    pub node: &'a Node,
}

impl Match<'_> {
    /// The producer of an input, if that node passes `test`.
    pub fn source_that(&self, input: usize, test: impl Fn(&Node) -> bool) -> Option<Node> {
        self.to.producer(self.node.input(input)?).filter(|node| test(node) && !node.has_references()).cloned()
    }

    /// The producer of an input, if that node has this `op_type`.
    pub fn source(&self, input: usize, op_type: &str) -> Option<Node> {
        self.source_that(input, |node| node.is(op_type))
    }

    /// Like [`Self::source`], but only if the producer's output has no other consumer.
    pub fn sole_producer(&self, input: usize, op_type: &str) -> Option<Node> {
        self.source(input, op_type).filter(|node| self.has_one_use(node))
    }

    pub fn has_one_use(&self, node: &Node) -> bool {
        node.named_outputs().count() == 1 && self.to.is_used_once(&node.outputs[0])
    }

    /// Emits a node in the graph's own opset.
    pub fn add(&mut self, node: Node) -> Result<Option<String>> {
        let opset = self.to.opset("").unwrap_or_default();
        Ok(self.to.add(node, opset)?.into_iter().next())
    }

    /// Whether every element of a small constant equals `number`. For floats, -0 and +0 count as different.
    pub fn is_all(&self, name: &str, number: f64) -> bool {
        let weight = self
            .to
            .fact(name)
            .and_then(Fact::weight)
            .filter(|weight| (1..=1 << 16).contains(&weight.len()) && weight.dtype() != DType::String);
        let numbers = weight.and_then(|weight| weight.tensor().ok()?.cast(DType::F64).ok());
        let is_signed = weight.is_some_and(|weight| weight.dtype().is_float());
        let is_equal = |each: &f64| if is_signed { each.total_cmp(&number).is_eq() } else { *each == number };
        numbers.is_some_and(|numbers| numbers.as_slice::<f64>().is_ok_and(|all| all.iter().all(is_equal)))
    }

    /// An input's name, if it has the output's shape and type and so can replace the output.
    pub fn as_output(&self, input: usize) -> Option<String> {
        let (name, output) = (self.node.input(input)?, self.node.output(0)?);
        let is_alike = self.to.dims(name).ok()? == self.to.dims(output).ok()?
            && self.to.dtype(name) == self.to.dtype(output);
        is_alike.then(|| name.into())
    }
}

/// `f(f(x))` is `f(x)`.
pub fn idempotent(found: &mut Match) -> Result<Option<String>> {
    Ok(found.source(0, &found.node.op_type).and_then(|first| first.output(0).map(String::from)))
}

/// `f(f(x))` is `x`.
pub fn involution(found: &mut Match) -> Result<Option<String>> {
    Ok(found.source(0, &found.node.op_type).and_then(|first| first.input(0).map(String::from)))
}
