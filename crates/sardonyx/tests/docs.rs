//! The Rust blocks of the README and the docs. `tests/test_docs.py` holds them to this file.

use sardonyx::ndarray::array;
use sardonyx::{
    BatchJob, BatchOptions, Builder, DType, Destination, Inputs, Model, Result, Session, Tensor, Type,
};

fn tour() -> Result<()> {
    let session = Session::new(&Model::load("examples/digits.onnx")?)?;
    let image = Tensor::new(&[1, 1, 8, 8], vec![1.0f32; 64])?;
    let outputs = session.run([("image", image)])?;
    let probabilities = outputs["probabilities"].view::<f32>()?;
    assert!((probabilities.sum() - 1.0).abs() < 1e-5);
    Ok(())
}

fn readme() -> Result<()> {
    let b = Builder::new(21)?;
    b.output("output", &-b.input("input", Type::tensor(DType::F32, [2.into()]))?)?;
    b.build()?.save("resnet50.onnx")?;
    let images = array![1f32, 2.0];

    let model = sardonyx::Model::load("resnet50.onnx")?;
    let session = sardonyx::Session::new(&model)?;
    let outputs = session.run([("input", images.view())])?;
    let logits = outputs["output"].view::<f32>()?;
    assert_eq!(logits.as_slice(), Some(&[-1.0, -2.0][..]));
    Ok(())
}

fn tutorial() -> Result<()> {
    let b = Builder::new(21)?;
    let text = b.input("text", Type::tensor(DType::String, ["batch".into()]))?;
    b.output("embedding", &b.op("Shape").input(text).add()?.cast(DType::F32))?;
    b.build()?.save("embedder.onnx")?;

    let session = Session::new(&Model::load("embedder.onnx")?)?;
    let text = Tensor::from_strings(&[1], vec!["A cat sits on the mat.".to_owned()])?;
    let outputs = session.run([("text", text)])?;
    let embeddings = outputs["embedding"].view::<f32>()?;
    assert_eq!(embeddings.as_slice(), Some(&[1.0][..]));
    Ok(())
}

fn batch() -> Result<()> {
    let b = Builder::new(21)?;
    b.output("y", &-b.input("x", Type::tensor(DType::F32, ["batch".into()]))?)?;
    b.build()?.save("model.onnx")?;
    std::fs::write("customers.csv", "id,x\na,1\nb,2\n").unwrap();

    let model = Model::load("model.onnx")?;
    let job = BatchJob::new(Inputs::new(&model), ["customers.csv"], BatchOptions::new().keep("id"))?;
    let report = job.run(Destination::File("scores.parquet".into()), |_event| Ok(()))?;
    assert_eq!((report.samples, report.skipped), (2, 0));
    Ok(())
}

/// One test, since a process has one working directory.
#[test]
fn the_blocks_run() -> Result<()> {
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
    tour()?;
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    tutorial()?;
    batch()?;
    readme()
}
