//! Models written as a few lines of text.
//!
//! ```text
//! input x batch,3          an input of floats
//! weight w 3,4             seeded floats
//! ints s 0,-1              a vector of integers
//! y = MatMul x w           a node; the last one's value is the output
//! z = Mul y 0.5            a number is a float constant, and _ leaves an input out
//! t = Transpose z perm=1,0 an attribute is a list if it has a comma
//! ```

use std::collections::HashMap;

use sardonyx_graph::*;
use sardonyx_runtime::{Cancellation, Engine, Options};
use sardonyx_tensor::{DType, Tensor, Value};

pub fn noise(shape: &[usize], seed: usize) -> Tensor {
    let mut state = seed as u64 + 1;
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    Tensor::new(shape, (0..shape.iter().product()).map(next).collect()).unwrap()
}

fn list<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> Vec<T> {
    text.split_terminator(',').map(|item| item.parse().unwrap()).collect()
}

fn node(output: &str, op_type: &str, words: &[&str], graph: &mut Graph) -> Node {
    let mut node = Node { op_type: op_type.into(), outputs: vec![output.into()], ..Node::default() };
    for &word in words {
        match word.split_once('=') {
            Some((name, value)) if value.contains(',') => {
                node.attributes.push(Attribute::new(name, AttributeValue::Ints(list(value))))
            }
            Some((name, value)) => {
                node.attributes.push(Attribute::new(name, AttributeValue::Int(value.parse().unwrap())))
            }
            None => node.inputs.push(if word == "_" { "" } else { word }.into()),
        }
        graph
            .initializers
            .extend(word.parse::<f32>().map(|number| Initializer::new(word, Tensor::scalar(number))));
    }
    node
}

pub fn model(text: &str) -> Model {
    let mut graph = Graph::default();
    for (seed, line) in text.split(['\n', ';']).enumerate() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["input", name, shape] => {
                let axis =
                    |size: &str| size.parse().map_or(AxisSize::Named(size.into()), AxisSize::Value).into();
                let ty =
                    TensorType { dtype: Some(DType::F32), shape: Some(shape.split(',').map(axis).collect()) };
                graph.inputs.push(ValueInfo {
                    name: name.into(),
                    ty: Some(TypeKind::Tensor(ty).into()),
                    ..ValueInfo::default()
                });
            }
            ["weight", name, shape] => {
                graph.initializers.push(Initializer::new(name, noise(&list(shape), seed)))
            }
            ["ints", name, values] => {
                graph.initializers.push(Initializer::new(name, Tensor::vector(list::<i64>(values))))
            }
            [output, "=", op_type, ref words @ ..] => {
                let node = node(output, op_type, words, &mut graph);
                graph.nodes.push(node);
                graph.outputs = vec![ValueInfo { name: output.into(), ..ValueInfo::default() }];
            }
            _ => panic!("cannot read {line:?}"),
        }
    }
    Model {
        ir_version: 10,
        opsets: vec![OpsetImport { domain: String::new(), version: 21 }],
        graph,
        ..Model::default()
    }
}

pub fn engine(text: &str) -> Engine {
    Engine::new(&model(text), &Options::default()).unwrap()
}

pub fn run(engine: &Engine, inputs: &[Tensor]) -> Tensor {
    let outputs = engine.run(
        inputs.iter().map(Value::from).collect(),
        Vec::new(),
        None,
        &Cancellation::default(),
        None,
    );
    outputs.unwrap().remove(0).into_tensor().unwrap()
}

/// Checks the optimised results at each of `sizes`, and gives the kernels of the first that move any data.
pub fn kernels(text: &str, sizes: &[&[(&str, usize)]]) -> Vec<String> {
    let (fast, plain) = (
        engine(text),
        Engine::new(&model(text), &Options { optimize: false, ..Options::default() }).unwrap(),
    );
    let inputs_at = |sizes: &[(&str, usize)]| -> Vec<Tensor> {
        let sizes: HashMap<_, _> = sizes.iter().copied().collect();
        let shape = |input: &ValueInfo| -> Vec<usize> {
            let axes = input.ty.as_ref().unwrap().as_tensor().unwrap().shape.iter().flatten();
            axes.map(|axis| axis.fixed().unwrap_or_else(|| sizes[axis.name().unwrap()])).collect()
        };
        fast.inputs().iter().enumerate().map(|(index, input)| noise(&shape(input), 100 + index)).collect()
    };
    for sizes in sizes {
        let inputs = inputs_at(sizes);
        let (got, wanted) = (run(&fast, &inputs), run(&plain, &inputs));
        assert_eq!(got.shape(), wanted.shape());
        for (got, wanted) in got.as_slice::<f32>().unwrap().iter().zip(wanted.as_slice::<f32>().unwrap()) {
            let agrees = got == wanted
                || (got.is_nan() && wanted.is_nan())
                || (got - wanted).abs() <= 2e-5 * (1.0 + wanted.abs());
            assert!(agrees, "{got} is not {wanted} at {sizes:?} in {text}");
        }
    }
    let inputs = inputs_at(sizes[0]).into_iter().map(Value::from).collect();
    let mut steps = Vec::new();
    fast.run(inputs, Vec::new(), None, &Cancellation::default(), Some(&mut steps)).unwrap();
    let moves_data = |kernel: &str| !["Shape", "Evaluate"].contains(&kernel);
    steps
        .into_iter()
        .filter(|step| step.bytes > 0 && moves_data(&step.kernel))
        .map(|step| step.kernel)
        .collect()
}
