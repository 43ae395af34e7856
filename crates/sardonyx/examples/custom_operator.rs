//! Runs a model with an operator that is not standard: `cargo run --example custom_operator`.
//!
//! The model, which `custom_operator.txt` spells out, is `Sqrt(acme.RowPower<exponent = 2>(x))`.

use sardonyx::ndarray::{Axis, array};
use sardonyx::{
    CustomOperator, DType, Dim, Error, ErrorKind, Model, Operands, Result, Session, SessionOptions, Type,
    Value,
};

/// Sums a power of the elements in each row of a matrix.
struct RowPower {
    exponent: f32,
}

impl CustomOperator for RowPower {
    fn infer(&self, inputs: &Operands<Type>) -> Result<Vec<Type>> {
        let rows = match inputs.get(0)?.shape().as_deref() {
            Some([rows, _]) => rows.clone(),
            Some(_) => return Err(Error::new(ErrorKind::Invalid, "its input must be a matrix")),
            None => Dim::Unknown,
        };
        Ok(vec![Type::tensor(DType::F32, [rows])])
    }

    fn run(&self, inputs: &Operands<Value>) -> Result<Vec<Value>> {
        let matrix = inputs.get(0)?.view::<f32>()?;
        Ok(vec![matrix.powf(self.exponent).sum_axis(Axis(1)).try_into()?])
    }
}

fn lengths() -> Result<Vec<f32>> {
    let model = Model::from_bytes(include_bytes!("custom_operator.onnx"))?;
    let options = SessionOptions::new().custom_operator("acme", "RowPower", |node| {
        Ok(RowPower { exponent: node.attribute("exponent")?.unwrap_or(1.0) })
    });
    let session = Session::with_options(&model, &options)?;
    let outputs = session.run([("x", array![[3f32, 4.], [5., 12.]])])?;
    Ok(outputs["lengths"].as_tensor()?.as_slice()?.to_vec())
}

fn main() -> Result<()> {
    println!("{:?}", lengths()?);
    Ok(())
}

#[test]
fn gives_the_length_of_each_row() {
    assert_eq!(lengths().unwrap(), [5.0, 13.0]);
}
