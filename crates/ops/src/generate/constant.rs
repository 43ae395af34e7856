use sardonyx_graph::{SparseInitializer, Weight};

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("Constant", constant)
    .adapters(&[down(12, constant_as_tensor)])
    .with_properties(Properties::FIXES_TYPES)];

fn constant(node: &mut NodeReader) -> Result<Lowering> {
    let strings = |shape: &[usize], all: &[&str]| {
        Tensor::from_strings(shape, all.iter().map(|text| text.to_string()).collect())
    };
    let tensors = [
        node.float("value_float")?.map(Tensor::scalar),
        node.floats("value_floats")?.map(|all| Tensor::vector(all.to_vec())),
        node.int("value_int")?.map(Tensor::scalar),
        node.ints("value_ints")?.map(|all| Tensor::vector(all.to_vec())),
        node.string("value_string")?.map(|text| strings(&[], &[text])).transpose()?,
        node.strings("value_strings")?.map(|all| strings(&[all.len()], &all)).transpose()?,
    ];
    let mut values: Vec<Weight> = tensors.into_iter().flatten().map(Weight::from).collect();
    for name in ["value", "sparse_value"] {
        match node.attribute(name) {
            None => {}
            Some(AttributeValue::Tensor(dense)) => values.push(dense.weight.clone()),
            Some(AttributeValue::SparseTensor(sparse)) => values.push(densify(sparse)?.into()),
            Some(other) => bail!(Invalid, "its attribute {name:?} is {}, not a tensor", other.describe()),
        }
    }
    ensure!(values.len() == 1, "it needs exactly one attribute with a value, but has {}", values.len());
    lowering(move |to, _| Ok(to.constant(values.remove(0))))
}

/// Converts a sparse tensor to a dense one.
pub fn densify(sparse: &SparseInitializer) -> Result<Tensor> {
    let (values, indices) = (sparse.values.weight.tensor()?, sparse.indices.weight.tensor()?);
    let mut dense = Tensor::zeros(values.dtype(), &sparse.shape)?;
    let flat = [dense.len()];
    let axes: &[usize] = match *indices.shape() {
        [count] if count == values.len() => &flat,
        [count, rank] if count == values.len() && rank == sparse.shape.len() => &sparse.shape,
        _ => bail!(Invalid, "its {} sparse values have indices of shape {:?}", values.len(), indices.shape()),
    };
    let indices = indices.as_slice::<i64>()?;
    let place_of = |value: usize| {
        let tuple = &indices[value * axes.len()..][..axes.len()];
        tuple.iter().zip(axes).try_fold(0, |place, (&index, &size)| {
            let is_inside = (index as u64) < size as u64;
            ensure!(is_inside, "the sparse index {tuple:?} lies outside the shape {:?}", sparse.shape);
            Ok(place * size + index as usize)
        })
    };
    with_movable!(values.dtype(), T => {
        let elements = T::of_mut(&mut dense)?;
        for (position, value) in T::of(&values)?.iter().enumerate() {
            elements[place_of(position)?].clone_from(value);
        }
    });
    Ok(dense)
}

fn constant_as_tensor(cx: &mut Rewrite) -> Result<()> {
    if cx.node.attributes.iter().any(|attribute| attribute.name.starts_with("value_")) {
        let value = cx.tensor(cx.node.output(0).unwrap_or_default())?;
        cx.node.attributes = vec![Attribute::new("value", value.into())];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn has_exactly_one_value() {
        let case = node("Constant", 13).with("value_ints", vec![1, 2]);
        assert_eq!(case.output([None; 0]), vector([1i64, 2]));
        case.with("value_float", 1.0).fails([None; 0], "exactly one");
    }
}
