//! Building, walking, editing and joining models from Rust. The Python tests cover what each pass does.

use sardonyx::{
    Attribute, Builder, ComposeOptions, DType, Dim, ErrorKind, Model, Operand, Result, Session, Tensor, Type,
    ValueKind, compose, compose_with,
};

/// `y = max(2 * x - 1, 0)`, with the weight `two`.
fn ramp() -> Result<Model> {
    let b = Builder::new(21)?;
    let x = b.input("x", Type::tensor(DType::F32, ["n".into()]))?;
    let line = &x * b.weight("two", Tensor::scalar(2f32))? - 1;
    b.output("y", &b.op("Clip").name("floor").input(line).input(0).input(Operand::ABSENT).add()?)?;
    b.build()
}

fn run(model: &Model, x: &[f32]) -> Result<Vec<f32>> {
    let (input, output) = (model.inputs()[0].name(), model.outputs()[0].name());
    let outputs = Session::new(model)?.run([(input, Tensor::vector(x.to_vec()))])?;
    Ok(outputs[output].view::<f32>()?.iter().copied().collect())
}

#[test]
fn a_built_model_can_be_walked() -> Result<()> {
    let model = ramp()?;
    let graph = model.graph();
    let (two, y) = (graph.value("two").unwrap(), graph.value("y").unwrap());
    assert_eq!((two.kind(), two.consumers()[0].op_type()), (ValueKind::Weight, "Mul"));
    assert_eq!((y.kind(), y.producer().unwrap().name()), (ValueKind::Computed, "floor"));
    assert_eq!(y.port().to_string(), "y float32[n]");
    assert_eq!(run(&model, &[0.0, 3.0])?, [0.0, 5.0]);
    Ok(())
}

#[test]
fn edits_leave_the_original_as_it_was() -> Result<()> {
    let model = ramp()?;
    let edited = (model.with_weights([("two", Tensor::scalar(10f32))])?)
        .replace_node_with("floor", |_, inputs| Ok(vec![1.0 - &inputs[0]]))?
        .rename([("x", "data")])?
        .with_axis(&["data"], 0, 2)?
        .convert(9)?
        .simplify()?;
    edited.check()?;
    assert_eq!(edited.outputs()[0].shape(), Some(vec![Dim::Fixed(2)]));
    assert_eq!((run(&edited, &[0.0, 3.0])?, run(&model, &[3.0])?), (vec![2.0, -28.0], vec![5.0]));
    Ok(())
}

#[test]
fn a_chain_can_be_cut_again() -> Result<()> {
    let model = ramp()?;
    assert_eq!(run(&compose(&[&model, &model, &model])?, &[3.0])?, [17.0]);
    let both = compose_with(&[&model, &model], &ComposeOptions::new().connect("y", "x").keep("y"))?;
    assert_eq!(run(&both.extract(&["y"], &["y_1"])?, &[3.0])?, [5.0]);
    Ok(())
}

#[test]
fn a_branch_uses_the_values_around_it() -> Result<()> {
    let b = Builder::new(17)?;
    let x = b.input("x", Type::tensor(DType::F32, [1.into()]))?;
    let choice = (b.op("If").input(x.less(0)))
        .attribute("then_branch", b.subgraph(&[], |_| Ok(vec![-&x]))?)
        .attribute("else_branch", b.subgraph(&[], |_| Ok(vec![x.pow(2)]))?);
    b.output("y", &choice.add()?)?;
    let model = b.build()?;
    assert_eq!([run(&model, &[-3.0])?, run(&model, &[3.0])?], [[3.0], [9.0]]);
    let (_, Attribute::Graph(branch)) = model.nodes().last().unwrap().attributes().next().unwrap() else {
        panic!()
    };
    assert_eq!(branch.value("x").unwrap().kind(), ValueKind::Outer);
    Ok(())
}

#[test]
fn an_operators_error_comes_out_where_its_result_is_used() -> Result<()> {
    let b = Builder::new(21)?;
    let x = b.input("x", Type::tensor(DType::F32, [2.into()]))?;
    let error = b.output("y", &((&x + x.cast(DType::I32)) * 2)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.message().contains("must have one type"), "{error}");
    Ok(())
}
