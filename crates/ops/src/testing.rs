//! Runs one node on tensors, for the tests beside each operator.

use sardonyx_graph::{Initializer, Model, OpsetImport, Symbol};
use sardonyx_tensor::Element;

use crate::import::Import;
pub use crate::prelude::*;

#[derive(Clone)]
pub struct Case {
    node: Node,
    opset: i64,
}

/// A node with one output. Its domain is the one that has an operator of this name.
pub fn node(op_type: &str, opset: i64) -> Case {
    let domain = if crate::schema::versions("", op_type).is_empty() { "ai.onnx.ml" } else { "" };
    Case { node: Node { op_type: op_type.into(), domain: domain.into(), ..Node::default() }, opset }
        .outputs(1)
}

pub fn vector<T: Element>(values: impl Into<Vec<T>>) -> Tensor {
    Tensor::vector(values.into())
}

pub fn tensor<T: Element>(shape: &[usize], values: impl Into<Vec<T>>) -> Tensor {
    Tensor::new(shape, values.into()).unwrap()
}

/// An int32 tensor that holds 0, 1, 2 and so on.
pub fn counting(shape: &[usize]) -> Tensor {
    tensor(shape, (0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>())
}

#[track_caller]
pub fn assert_close(got: &Tensor, expected: &Tensor) {
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()));
    let [ours, theirs] = [got, expected].map(|tensor| tensor.cast(DType::F64).unwrap());
    let mut pairs = ours.as_slice::<f64>().unwrap().iter().zip(theirs.as_slice::<f64>().unwrap());
    assert!(pairs.all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs().max(1.0)), "{got:?} is not {expected:?}");
}

impl Case {
    pub fn with(mut self, name: &str, value: impl IntoAttribute) -> Self {
        self.node.attributes.retain(|attribute| attribute.name != name);
        self.node.attributes.push(Attribute::new(name, value.into_attribute()));
        self
    }

    pub fn outputs(mut self, count: usize) -> Self {
        self.node.outputs = (0..count).map(|index| format!("y{index}")).collect();
        self
    }

    /// Runs the node on constants, and again with a first input of symbolic shape. The results must agree.
    pub fn run(&self, inputs: impl IntoIterator<Item: Into<Option<Tensor>>>) -> Result<Vec<Value>> {
        let inputs: Vec<Option<Tensor>> = inputs.into_iter().map(Into::into).collect();
        let [folded, symbolic] = [false, true].map(|is_symbolic| self.evaluate(&inputs, is_symbolic));
        assert_eq!(folded.as_ref().ok(), symbolic.as_ref().ok());
        folded
    }

    #[track_caller]
    pub fn output(&self, inputs: impl IntoIterator<Item: Into<Option<Tensor>>>) -> Tensor {
        self.run(inputs).unwrap().remove(0).into_tensor().unwrap()
    }

    #[track_caller]
    pub fn fails(&self, inputs: impl IntoIterator<Item: Into<Option<Tensor>>>, message: &str) {
        let error = self.run(inputs).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }

    fn evaluate(&self, inputs: &[Option<Tensor>], is_symbolic: bool) -> Result<Vec<Value>> {
        let (mut model, mut node) = (Model::default(), self.node.clone());
        let given = inputs.first().cloned().flatten().filter(|_| is_symbolic);
        for (index, input) in inputs.iter().enumerate() {
            node.inputs.push(input.as_ref().map_or(String::new(), |_| format!("x{index}")));
            model
                .graph
                .initializers
                .extend(input.clone().map(|input| Initializer::new(format!("x{index}"), input)));
        }
        model.opsets.push(OpsetImport { domain: node.domain.clone(), version: self.opset });
        model.graph.nodes.push(node);

        let mut import = Import::new(&model, crate::new_program(Cpu::new(0)?), &Default::default())?;
        if let Some(given) = &given {
            import.add_input(
                "x0",
                Fact::tensor(given.dtype(), Some(Dims::from_elem(Dim::Unknown, given.rank()))),
            );
        }
        import.add_node(0)?;
        let values =
            import.program.evaluate_all(given.map(Value::from).as_slice(), &Cancellation::default())?;
        check_facts(&import.program, &values);
        Ok(self
            .node
            .outputs
            .iter()
            .map(|name| values[import.value(name).unwrap().index()].clone().unwrap())
            .collect())
    }
}

/// Checks every value against its inferred type and shape.
fn check_facts(program: &Program, values: &[Option<Value>]) {
    let size_of = |symbol: &Symbol| {
        let (id, axis) = program.definition(symbol)?;
        Some(values[id.index()].as_ref()?.as_tensor().ok()?.shape()[axis] as i64)
    };
    for (id, value) in program.values().zip(values) {
        let (Some(Value::Tensor(tensor)), None) = (value, &program.fact(id).container) else { continue };
        assert_eq!(program.dtype(id), tensor.dtype());
        if let Some(shape) = program.shape(id) {
            let sizes: Vec<_> = shape.iter().map(|size| size.evaluate(&size_of).unwrap() as usize).collect();
            assert_eq!(sizes, tensor.shape(), "the inferred shape is {}", ShowDims(shape));
        }
    }
}

pub trait IntoAttribute {
    fn into_attribute(self) -> AttributeValue;
}

macro_rules! attributes {
    ($($type:ty: $value:ident => $variant:ident($converted:expr);)*) => {$(
        impl IntoAttribute for $type {
            fn into_attribute(self) -> AttributeValue {
                let $value = self;
                AttributeValue::$variant($converted)
            }
        }
    )*};
}

attributes! {
    i64: value => Int(value);
    f32: value => Float(value);
    &str: text => String(text.into());
    DType: dtype => Int(dtype.code().into());
    Tensor: tensor => Tensor(Box::new(Initializer::new("", tensor)));
    Vec<i64>: values => Ints(values);
    Vec<f32>: values => Floats(values);
    Vec<&str>: texts => Strings(texts.into_iter().map(Into::into).collect());
}
