use sardonyx_graph as ir;
use sardonyx_tensor::{DType, Result, Tensor, bail};

use super::{Builder, Operand, Subgraph, Var};

/// More outputs than this are surely a mistake.
const MAX_OUTPUTS: usize = 1 << 20;

/// A node that has not been added yet. It comes from [`Builder::op`].
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeBuilder {
    builder: Builder,
    node: ir::Node,
    inputs: Vec<Operand>,
    opset: Option<i64>,
}

/// What [`NodeBuilder::attribute`] takes: a number, a flag, text, a [`DType`], a [`Tensor`], a [`Subgraph`], or a
/// `Vec` of numbers, strings or tensors.
#[derive(Clone, Debug)]
pub struct AttributeValue(ir::AttributeValue);

conversions! {
    AttributeValue;
    i32: value => value;
    i64: value => value;
    bool: value => value;
    f32: value => value;
    f64: value => value as f32;
    &str: text => text;
    String: text => text.as_str();
    &[u8]: bytes => ir::AttributeValue::String(bytes.to_vec());
    DType: dtype => dtype;
    Tensor: tensor => tensor;
    Subgraph: subgraph => subgraph.0;
    Vec<i64>: values => values;
    Vec<f32>: values => values;
    Vec<String>: all => ir::AttributeValue::Strings(all.into_iter().map(String::into_bytes).collect());
    Vec<Tensor>: all => ir::AttributeValue::Tensors(all.into_iter().map(|each| ir::Initializer::new("", each)).collect());
}

impl<const N: usize> From<[i64; N]> for AttributeValue {
    fn from(values: [i64; N]) -> Self {
        values.to_vec().into()
    }
}

impl NodeBuilder {
    pub(super) fn new(builder: Builder, op_type: &str) -> Self {
        Self {
            builder,
            node: ir::Node::new(op_type, Vec::new(), Vec::new()),
            inputs: Vec::new(),
            opset: None,
        }
    }

    /// Adds the next input. A number takes the type of the inputs that the operator ties it to.
    pub fn input(mut self, input: impl Into<Operand>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Adds the next inputs.
    pub fn inputs(self, inputs: impl IntoIterator<Item = impl Into<Operand>>) -> Self {
        inputs.into_iter().fold(self, Self::input)
    }

    /// Sets an attribute.
    pub fn attribute(mut self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.node.set_attribute(name, value.into().0);
        self
    }

    /// Names the node.
    pub fn name(mut self, name: &str) -> Self {
        self.node.name = name.into();
        self
    }

    /// Takes the operator from a domain that has been [imported](Builder::import).
    pub fn domain(mut self, domain: &str) -> Self {
        self.node.domain = domain.into();
        self
    }

    /// Says that the node has the form of this opset. It is converted to that of the model.
    pub fn opset(mut self, opset: i64) -> Self {
        self.opset = Some(opset);
        self
    }

    /// Adds the node, with one output.
    #[allow(clippy::should_implement_trait)]
    pub fn add(self) -> Result<Var> {
        self.add_with_outputs(1).map(|mut outputs| outputs.remove(0))
    }

    /// Adds the node, with so many outputs.
    pub fn add_with_outputs(mut self, count: usize) -> Result<Vec<Var>> {
        if !(1..=MAX_OUTPUTS).contains(&count) {
            bail!(Input, "a node cannot have {count} outputs");
        }
        self.node.outputs = vec![String::new(); count];
        let inputs = self.builder.args(&self.inputs)?;
        let outputs = self.builder.lock().node(self.node, &inputs, self.opset)?;
        Ok(self.builder.vars(outputs))
    }
}
