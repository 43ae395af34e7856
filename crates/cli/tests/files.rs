//! The command on real files, whose handling differs between systems. The Python tests cover the rest.

use std::path::Path;
use std::process::Command;

use sardonyx::{Builder, DType, Dim, Model, Result, SaveOptions, Session, Tensor, Type};

/// Enough for the file to stay open while its weights are unread.
const COUNT: usize = 1 << 21;

fn sardonyx(folder: &Path, arguments: &[&str]) -> String {
    let done =
        Command::new(env!("CARGO_BIN_EXE_sardonyx")).current_dir(folder).args(arguments).output().unwrap();
    assert!(done.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

/// Looks its input up in a table of 0, 1, 2 and so on.
fn large_model() -> Result<Model> {
    let builder = Builder::new(17)?;
    let table = builder.weight("table", Tensor::vector((0..COUNT).map(|at| at as f32).collect()))?;
    let index = builder.input("index", Type::tensor(DType::I64, [Dim::from("rows")]))?;
    builder.output("found", &builder.op("Gather").input(&table).input(&index).add()?)?;
    builder.build()
}

fn last_entry(model: &Model) -> Result<f32> {
    let outputs = Session::new(model)?.run([("index", Tensor::vector(vec![-1i64]))])?;
    Ok(outputs[0].view::<f32>()?[0])
}

#[test]
fn a_large_model_is_saved_over_itself_while_it_is_open() -> Result<()> {
    for has_external_data in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("große Tabelle.onnx");
        let options = SaveOptions::new().external_data(has_external_data);
        large_model()?.save_with(&path, &options)?;
        let open = Model::load(&path)?;
        open.save_with(&path, &options)?;
        sardonyx(
            folder.path(),
            &["convert", "große Tabelle.onnx", "--opset", "19", "-o", "große Tabelle.onnx"],
        );
        let converted = Model::load(&path)?;
        assert_eq!(converted.opsets(), [("", 19)]);
        assert_eq!([last_entry(&open)?, last_entry(&converted)?], [(COUNT - 1) as f32; 2]);
        drop((open, converted));
        let names = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(names.filter(|name| name.to_string_lossy().starts_with('.')).count(), 0);
    }
    Ok(())
}

#[test]
fn a_table_from_windows_is_read_and_its_results_replace_a_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    large_model()?.save(folder.path().join("model.onnx"))?;
    std::fs::write(folder.path().join("rows.csv"), "\u{feff}index\r\n3\r\n5\r\n").unwrap();
    for _ in 0..2 {
        sardonyx(folder.path(), &["run", "model.onnx", "rows.csv", "-o", "found.csv"]);
    }
    let written = std::fs::read_to_string(folder.path().join("found.csv")).unwrap();
    let found: Vec<f32> = written.lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert_eq!(found, [3.0, 5.0]);
    Ok(())
}

#[test]
fn a_picture_is_classified() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    let printed =
        sardonyx(&examples, &["run", "digits.onnx", "seven.png", "--top", "1", "--labels", "digits.txt"]);
    assert!(printed.contains("seven"), "{printed}");
}
