//! Custom operators, right and wrong.

use sardonyx::{
    CustomOperator, DType, Dim, Map, Model, Operands, Result, Sequence, Session, SessionOptions, Support,
    Tensor, Type, Value,
};
use sardonyx_graph::{self as ir, Attribute, AttributeValue};

type Rule = fn(&Operands<Type>) -> Result<Vec<Type>>;
type Kernel = fn(&Operands<Value>) -> Result<Vec<Value>>;

#[derive(Clone, Copy)]
struct Plain(Rule, Kernel);

impl CustomOperator for Plain {
    fn infer(&self, inputs: &Operands<Type>) -> Result<Vec<Type>> {
        self.0(inputs)
    }

    fn run(&self, inputs: &Operands<Value>) -> Result<Vec<Value>> {
        self.1(inputs)
    }
}

const SAME_TYPE: Rule = |inputs| Ok(vec![inputs.get(0)?.clone()]);
const SAME_VALUE: Kernel = |inputs| Ok(vec![inputs.get(0)?.clone()]);

/// Takes `x` of float32[n, 2] through these operators in turn. Those in lower case are of the domain `acme`.
fn chain(operators: &[&str]) -> Model {
    let name = |index: usize| if index == 0 { "x".to_owned() } else { format!("y{index}") };
    let mut model = ir::Model { ir_version: 10, ..Default::default() };
    model.opsets = [("", 21), ("acme", 1)]
        .map(|(domain, version)| ir::OpsetImport { domain: domain.into(), version })
        .into();
    for (index, &op_type) in operators.iter().enumerate() {
        let mut node = ir::Node {
            op_type: op_type.into(),
            inputs: vec![name(index)],
            outputs: vec![name(index + 1)],
            ..Default::default()
        };
        if op_type.starts_with(char::is_lowercase) {
            node.domain = "acme".into();
            node.attributes.push(Attribute::new("sizes", AttributeValue::Ints(vec![4, 5])));
            node.attributes.push(Attribute::new("raw", AttributeValue::String(vec![0xff])));
        }
        model.graph.nodes.push(node);
    }
    let shape = Some(vec![ir::AxisSize::Named("n".into()).into(), ir::AxisSize::Value(2).into()]);
    let ty = Some(ir::TypeKind::Tensor(ir::TensorType { dtype: Some(DType::F32), shape }).into());
    model.graph.inputs.push(ir::ValueInfo { name: name(0), ty, ..Default::default() });
    model.graph.outputs.push(ir::ValueInfo { name: name(operators.len()), ..Default::default() });
    Model::from_bytes(sardonyx_format::model_to_bytes(&model).unwrap()).unwrap()
}

fn ones(rows: usize) -> Tensor {
    Tensor::new(&[rows, 2], vec![1f32; 2 * rows]).unwrap()
}

/// With and without the optimiser, which must agree.
fn run(operators: &[&str], first: Plain, rows: usize) -> Result<Value> {
    let options = SessionOptions::new().custom_operator("acme", "first", move |_| Ok(first)).custom_operator(
        "acme",
        "same",
        |_| Ok(Plain(SAME_TYPE, SAME_VALUE)),
    );
    let [plain, optimised] = [false, true].map(|optimize| {
        let session = Session::with_options(&chain(operators), &options.clone().optimize(optimize))?;
        Ok(session.run([("x", ones(rows))])?.into_values().remove(0))
    });
    assert_eq!(plain, optimised);
    plain
}

#[test]
fn any_kind_of_value_goes_in_and_out() {
    let cases = [
        Plain(SAME_TYPE, SAME_VALUE),
        Plain(
            |_| Ok(vec![Type::unranked(DType::String)]),
            |_| Ok(vec![Tensor::from_strings(&[], vec!["a".into()])?.into()]),
        ),
        Plain(|inputs| Ok(vec![Type::optional(inputs.get(0)?.clone())]), |_| Ok(vec![Value::None])),
        Plain(
            |_| Ok(vec![Type::sequence(Type::map(DType::I64, DType::F32))]),
            |_| {
                let map = Map::new(Tensor::vector(vec![7i64]), Tensor::vector(vec![0.5f32]))?;
                Ok(vec![Value::Sequence(Sequence::new(vec![Value::Map(map)]))])
            },
        ),
    ];
    for (case, rows) in cases.into_iter().flat_map(|case| [(case, 0), (case, 3)]) {
        let expected = case.run(&Operands::from_iter([Some(ones(rows).into())])).unwrap().remove(0);
        assert_eq!(run(&["first", "same"], case, rows).unwrap(), expected);
    }
}

#[test]
fn a_broken_promise_is_an_error_even_if_only_the_shape_is_used() {
    let cases: [(Rule, &str); 7] = [
        (|_| Ok(vec![Type::unranked(DType::I64)]), "promised int64[...]"),
        (|_| Ok(vec![Type::tensor(DType::F32, [Dim::Unknown])]), "promised float32[?]"),
        (|_| Ok(vec![Type::tensor(DType::F32, [Dim::Unknown, Dim::Fixed(7)])]), "promised float32[?, 7]"),
        (
            |inputs| Ok(vec![Type::tensor(DType::F32, vec![inputs.get(0)?.shape().unwrap().remove(0); 2])]),
            "output 0: its kernel gave float32[",
        ),
        (|inputs| Ok(vec![inputs.get(0)?.clone(); 2]), "gave 1 outputs, but its shape rule promised 2"),
        (|_| Ok(Vec::new()), "cannot give an output 0"),
        (|inputs| Ok(vec![inputs.get(1)?.clone()]), "it lacks input 1"),
    ];
    for (rule, message) in cases {
        for (next, rows) in [("Abs", 3), ("Abs", 0), ("Shape", 3)] {
            let error = run(&["first", next], Plain(rule, SAME_VALUE), rows).unwrap_err();
            assert!(error.message().contains(message), "{error}");
        }
    }
    let listed = Plain(
        |_| Ok(vec![Type::sequence(Type::tensor(DType::F32, []))]),
        |inputs| Ok(vec![Value::Sequence(Sequence::new(SAME_VALUE(inputs)?))]),
    );
    assert!(run(&["first"], listed, 1).unwrap_err().message().contains("gave sequence<float32[1, 2]>"));
}

#[test]
fn a_panic_is_an_error() {
    for case in
        [Plain(|_| panic!("oh no"), SAME_VALUE), Plain(SAME_TYPE, |_| panic!("oh {}", "no".to_owned()))]
    {
        let error = run(&["first"], case, 1).unwrap_err();
        assert!(error.message().ends_with("its custom operator panicked: oh no"), "{error}");
    }
}

#[test]
fn attributes_are_read_by_type() {
    let model = chain(&["first"]);
    let node = model.nodes().next().unwrap();
    assert_eq!(node.attribute_names().collect::<Vec<_>>(), ["sizes", "raw"]);
    assert_eq!(node.attribute("sizes"), Ok(Some(vec![4i64, 5])));
    assert_eq!(node.attribute("raw"), Ok(Some(vec![0xffu8])));
    assert_eq!(node.attribute::<f32>("absent"), Ok(None));
    let error = node.attribute::<f32>("sizes").unwrap_err();
    assert_eq!(error.message(), "its attribute \"sizes\": it is a list of integers, not a float");
    assert!(node.attribute::<String>("raw").is_err());
}

#[test]
fn a_custom_operator_takes_the_place_of_a_built_in_one() {
    let options =
        SessionOptions::new().custom_operator("ai.onnx", "Neg", |_| Ok(Plain(SAME_TYPE, SAME_VALUE)));
    let outputs = Session::with_options(&chain(&["Neg"]), &options).unwrap().run([("x", ones(1))]).unwrap();
    assert_eq!(outputs[0], ones(1).into());
    let supports: Vec<_> =
        chain(&["Abs", "Neg", "other"]).ops_with(&options).iter().map(|used| used.support).collect();
    assert_eq!(supports, [Support::BuiltIn, Support::Custom, Support::Missing]);
}
