use fastrand::Rng;
use sardonyx_graph::{Axis, TensorType, Type, TypeKind};
use sardonyx_tensor::{DType, Result, Sequence, Tensor, TypeClass, Value, bail};

/// A value of the declared type. A sequence gets one item.
pub fn value(
    declared: Option<&Type>,
    size_of: &dyn Fn(&Axis) -> usize,
    generator: &mut Rng,
) -> Result<Value> {
    match declared.map(|declared| &declared.kind) {
        Some(TypeKind::Tensor(TensorType { dtype: Some(dtype), shape: Some(axes) })) => {
            tensor(*dtype, &axes.iter().map(size_of).collect::<Vec<_>>(), generator).map(Value::Tensor)
        }
        Some(TypeKind::Optional(item)) => value(Some(item), size_of, generator),
        Some(TypeKind::Sequence(item)) => {
            Ok(Value::Sequence(Sequence::new(vec![value(Some(item), size_of, generator)?])))
        }
        Some(TypeKind::Map { .. }) => bail!(Input, "it is a map, whose keys must be given"),
        _ => bail!(Input, "the model does not declare its element type and rank"),
    }
}

fn tensor(dtype: DType, shape: &[usize], generator: &mut Rng) -> Result<Tensor> {
    match dtype.class() {
        TypeClass::Float => {
            let mut tensor = Tensor::zeros(DType::F32, shape)?;
            tensor.as_mut_slice()?.fill_with(|| standard_normal(generator));
            tensor.cast(dtype)
        }
        TypeClass::Complex => {
            let part = if dtype == DType::Complex64 { DType::F32 } else { DType::F64 };
            Tensor::from_bytes(dtype, shape, tensor(part, &[shape, &[2]].concat(), generator)?.bytes())
        }
        TypeClass::String => {
            let mut tensor = Tensor::zeros(dtype, shape)?;
            tensor.as_mut_strings()?.fill_with(|| generator.u8(0..2).to_string());
            Ok(tensor)
        }
        _ => {
            let mut tensor = Tensor::zeros(DType::U8, shape)?;
            tensor.as_mut_slice()?.fill_with(|| generator.u8(0..2));
            tensor.cast(dtype)
        }
    }
}

/// By the Box-Muller transform.
fn standard_normal(generator: &mut Rng) -> f32 {
    let radius = (-2.0 * (1.0 - generator.f64()).ln()).sqrt();
    (radius * (std::f64::consts::TAU * generator.f64()).cos()) as f32
}
