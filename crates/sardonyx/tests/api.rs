//! The API as a program outside the project uses it. What it reads and computes is tested from Python.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sardonyx::ndarray::{Array4, Axis};
use sardonyx::{
    CancelToken, DType, Difference, Dim, ErrorKind, Inputs, Model, Outputs, Result, RunOptions, SaveOptions,
    Session, SessionOptions, Tensor, TypeKind, Value, VerifyOptions,
};

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)
}

fn digits() -> Model {
    Model::load(example("digits.onnx")).unwrap()
}

fn images(batch: usize) -> Array4<f32> {
    Array4::from_shape_fn((batch, 1, 8, 8), |(n, _, y, x)| ((n + 3 * y + x) % 5) as f32 / 4.0)
}

#[test]
fn the_types_can_be_shared_between_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    shared::<(Model, Session, SessionOptions, RunOptions, Outputs, Value, sardonyx::Error)>();
}

#[test]
fn a_model_describes_itself() {
    let model = digits();
    let [image] = model.inputs() else { panic!("{model:?}") };
    assert_eq!(image.to_string(), "image float32[batch, 1, 8, 8]");
    assert_eq!((image.ty().kind(), image.dtype()), (TypeKind::Tensor, Some(DType::F32)));
    assert_eq!(model.outputs()[0].shape().unwrap(), [Dim::Named("batch".into()), Dim::Fixed(10)]);
    assert_eq!(model.opsets(), [("", 17)]);
    assert_eq!(model.nodes().last().unwrap().op_type(), "Softmax");
    let white = model.weights().find(|weight| weight.name() == "white").unwrap();
    assert_eq!(white.read().unwrap(), Tensor::scalar(1f32));
}

#[test]
fn a_model_is_the_same_from_a_path_bytes_a_reader_and_a_saved_copy() -> Result<()> {
    let (bytes, folder) = (digits().to_bytes()?, tempfile::tempdir().unwrap());
    let copy = folder.path().join("copy.onnx");
    digits().save_with(&copy, &SaveOptions::new().external_data(true))?;
    assert!(folder.path().join("copy.onnx.data").exists());
    let reader = File::open(example("digits.onnx")).unwrap();
    for model in [Model::from_bytes(&bytes)?, Model::from_reader(reader)?, Model::load(copy)?] {
        assert!(model.to_bytes()? == bytes);
    }
    Ok(())
}

#[test]
fn inputs_are_tensors_or_arrays_in_any_layout() -> Result<()> {
    let (session, array) = (Session::new(&digits())?, images(3));
    let tensor = Tensor::new(array.shape(), array.iter().copied().collect())?;
    let expected = session.run([("image", &tensor)])?.into_values();
    let column_major = array.t().as_standard_layout().into_owned().reversed_axes();
    for outputs in [
        session.run([("image", array.view())])?,
        session.run([("image", &column_major)])?,
        session.run(vec![("image".to_owned(), array.clone())])?,
        session.run(std::collections::HashMap::from([("image", Value::from(tensor))]))?,
    ] {
        assert_eq!(outputs["probabilities"], expected[0]);
    }
    assert!(expected[0].view::<f32>()?.sum_axis(Axis(1)).iter().all(|sum| (sum - 1.0).abs() < 1e-5));
    Ok(())
}

#[test]
fn inner_values_come_by_name_and_in_order() -> Result<()> {
    let session = Session::with_options(&digits(), &SessionOptions::new().outputs(["logits", "ink"]))?;
    let outputs = session.run([("image", images(2))])?;
    assert_eq!(outputs.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["logits", "ink"]);
    assert_eq!(outputs[1].view::<f32>()?, (1.0 - images(2)).into_dyn());
    assert_eq!(
        outputs.get("Ink").unwrap_err().hint(),
        Some("names are case-sensitive; did you mean \"ink\"?")
    );
    assert_eq!(outputs["ink"].view::<i64>().unwrap_err().kind(), ErrorKind::Input);
    Ok(())
}

#[test]
fn an_input_cannot_be_given_twice() {
    let error =
        Session::new(&digits()).unwrap().run([("image", images(1)), ("image", images(1))]).unwrap_err();
    assert_eq!(error.message(), "input \"image\" is given twice");
}

#[test]
fn limits_stop_a_run_and_spare_the_session() -> Result<()> {
    let (session, token) = (Session::new(&digits())?, CancelToken::new());
    let run = |options: RunOptions| session.run_with([("image", images(1))], &options);
    run(RunOptions::new().cancel_token(&token).timeout(Duration::MAX))?;
    token.cancel();
    for options in [RunOptions::new().cancel_token(&token), RunOptions::new().timeout(Duration::ZERO)] {
        assert_eq!(run(options).unwrap_err().kind(), ErrorKind::Interrupted);
    }
    run(RunOptions::new()).map(drop)
}

#[test]
fn a_profile_counts_the_arithmetic() -> Result<()> {
    let (_, steps) = Session::new(&digits())?.profile([("image", images(3))], &RunOptions::new())?;
    assert_eq!(steps.iter().map(|step| step.flops).max(), Some(2 * 3 * 64 * 64));
    Ok(())
}

#[test]
fn test_data_is_loaded_and_verified() -> Result<()> {
    let (model, folder) = (digits(), tempfile::tempdir().unwrap());
    let set = folder.path().join("test_data_set_0");
    fs::create_dir(&set).unwrap();
    model.save(folder.path().join("model.onnx"))?;
    let mut inputs = Inputs::new(&model);
    inputs.read(example("seven.png"))?;
    let store = |name: &str, file: &str| {
        let session = Session::with_options(&model, &SessionOptions::new().outputs([name]))?;
        session.run(inputs.iter())?.save(set.join(file))
    };
    store("image", "input_0.pb")?;
    store("logits", "output_0.pb")?;

    let [data] = &sardonyx::load_test_data(&folder)?[..] else { panic!() };
    assert_eq!((data.inputs[0].0.as_str(), &data.inputs[0].1), inputs.iter().next().unwrap());
    let report = sardonyx::verify(&folder);
    let difference = &report.models[0].sets[0].mismatches[0].difference;
    assert!(!report.passed() && matches!(difference, Difference::Elements { count: 10, .. }), "{report}");
    assert!(sardonyx::verify_with(&folder, &VerifyOptions::new().atol(100.0)).passed());
    assert!(!sardonyx::verify_with(&folder, &VerifyOptions::new().atol(f64::NAN)).passed());
    Ok(())
}
