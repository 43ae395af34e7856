//! What bindings need of a session: chosen outputs, the caller's buffers, and traces.

use sardonyx::{
    Builder, DType, Model, OutputBuffer, Overrides, Result, RunOptions, Session, SessionOptions, Tensor, Type,
};

/// Gives `negated`, and `picked`, which fails for an index that is out of range.
fn model() -> Result<Model> {
    let b = Builder::new(21)?;
    let x = b.input("x", Type::tensor(DType::F32, ["n".into()]))?;
    let index = b.input("index", Type::tensor(DType::I64, [1.into()]))?;
    let negated = -&x;
    b.output("negated", &negated)?;
    b.output("picked", &b.op("Gather").input(&negated).input(&index).add()?)?;
    b.build()
}

fn inputs(index: i64) -> [(&'static str, Tensor); 2] {
    [("x", Tensor::vector(vec![1f32, 2.0])), ("index", Tensor::vector(vec![index]))]
}

#[test]
fn a_run_computes_only_what_its_outputs_need() -> Result<()> {
    let (session, options) = (Session::new(&model()?)?, RunOptions::new());
    assert!(session.run(inputs(9)).is_err());
    let outputs = session.run_for(&["negated"], inputs(9), &options)?;
    assert_eq!((outputs.len(), outputs["negated"].as_tensor()?), (1, &Tensor::vector(vec![-1f32, -2.0])));
    let outputs = session.run_for(&["picked", "negated", "picked"], inputs(1), &options)?;
    assert_eq!([&outputs[0], &outputs[2]], [&Tensor::vector(vec![-2f32]).into(); 2]);
    assert!(
        session.run_for(&["pickd"], inputs(1), &options).unwrap_err().to_string().contains("did you mean")
    );
    Ok(())
}

#[test]
fn results_go_into_the_callers_buffers_or_into_none() -> Result<()> {
    let session = Session::new(&std::sync::Arc::new(model()?))?;
    let run = |shape: &[usize], len: usize| {
        let (mut negated, mut picked) = (vec![0f32; len], [0u8; 4]);
        let mut buffers = [
            OutputBuffer::from_bytes("picked", DType::F32, &[1], &mut picked),
            OutputBuffer::new("negated", shape, &mut negated),
        ];
        let is_ok = session.run_into(&mut buffers, inputs(1), &RunOptions::new()).is_ok();
        drop(buffers);
        (is_ok, negated, f32::from_le_bytes(picked))
    };
    assert_eq!(run(&[2], 2), (true, vec![-1.0, -2.0], -2.0));
    assert_eq!(run(&[2, 1], 2), (false, vec![0.0; 2], 0.0));
    assert_eq!(run(&[2], 3), (false, vec![0.0; 3], 0.0));
    Ok(())
}

#[test]
fn overrides_ignore_what_a_model_lacks() -> Result<()> {
    let overrides = Overrides::new().dim("n", 2).dim("other", 3).weight("absent", Tensor::scalar(1f32));
    assert_eq!(model()?.with_overrides(&overrides)?.inputs()[0].to_string(), "x float32[2]");
    Ok(())
}

#[test]
fn a_trace_has_every_run_and_replaces_no_file() -> Result<()> {
    let session = Session::with_options(&model()?, &SessionOptions::new().profiling(true))?;
    (0..2).try_for_each(|index| session.run(inputs(index)).map(drop))?;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace.json"), "").unwrap();
    let path = session.end_profiling(folder.path().join("trace"))?.unwrap();
    assert!(path.ends_with("trace_1.json"));
    assert_eq!(std::fs::read_to_string(path).unwrap().matches("model_run").count(), 2);
    assert_eq!(session.end_profiling(folder.path().join("trace"))?, None);
    Ok(())
}
