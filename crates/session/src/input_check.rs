//! Checks a value against an input's declared type, and hints at the likely mistake.

use itertools::Itertools;
use sardonyx_graph::{Axis, ShowDims, Type, TypeKind, fits};
use sardonyx_tensor::{DType, Error, Result, Tensor, Value, err};

use crate::Port;

pub fn check(port: &Port, value: &Value) -> Result<()> {
    Input { name: port.name(), item: None }.check(&port.ty().0, value)
}

#[derive(Clone, Copy)]
struct Input<'a> {
    name: &'a str,
    /// The position in a sequence that is being looked at.
    item: Option<usize>,
}

impl Input<'_> {
    fn check(self, declared: &Type, value: &Value) -> Result<()> {
        match (&declared.kind, value) {
            (TypeKind::Tensor(declared), Value::Tensor(tensor)) => {
                self.check_dtype("element type", declared.dtype, tensor)?;
                // The items of a sequence may differ in shape, whatever its type says.
                match declared.shape.as_deref().filter(|_| self.item.is_none()) {
                    Some(axes) if !fits(tensor.shape(), axes) => Err(self.wrong_shape(tensor.shape(), axes)),
                    _ => Ok(()),
                }
            }
            (TypeKind::Optional(_), Value::None) | (TypeKind::Unspecified, _) => Ok(()),
            (TypeKind::Optional(item), _) => self.check(item, value),
            (TypeKind::Sequence(item), Value::Sequence(sequence)) => {
                let mut items = sequence.items().iter().enumerate();
                items.try_for_each(|(index, value)| Self { item: Some(index), ..self }.check(item, value))
            }
            (TypeKind::Map { key, value: item }, Value::Map(map)) => {
                self.check_dtype("key type", *key, map.keys())?;
                self.check_dtype("value type", item.as_tensor().and_then(|item| item.dtype), map.values())
            }
            _ => Err(self.error(format!("is {}, but the model takes {declared}", value.describe()))),
        }
    }

    fn check_dtype(self, what: &str, declared: Option<DType>, tensor: &Tensor) -> Result<()> {
        let given = tensor.dtype();
        let Some(wanted) = declared.filter(|&wanted| wanted != given) else { return Ok(()) };
        let error = self.error(format!("has {what} {given}, but the model takes {wanted}"));
        Err(match (given, wanted) {
            (DType::String, _) | (_, DType::String) => error,
            (DType::U8, _) if wanted.is_float() && tensor.rank() >= 3 => error.with_hint(format!(
                "if these are pixels, convert them to {wanted} and scale them as in the model's training"
            )),
            _ => error.with_hint(format!("convert it to {wanted} first")),
        })
    }

    #[cold]
    fn wrong_shape(self, shape: &[usize], axes: &[Axis]) -> Error {
        let error = self.error(format!("has shape {shape:?}, but the model takes {}", ShowDims(axes)));
        shape_hint(shape, axes).into_iter().fold(error, Error::with_hint)
    }

    #[cold]
    fn error(self, problem: String) -> Error {
        let item = self.item.map(|index| format!("item {index} of ")).unwrap_or_default();
        err!(Input, "{item}input {:?} {problem}", self.name)
    }
}

fn shape_hint(shape: &[usize], axes: &[Axis]) -> Option<String> {
    const ADD_BATCH: &str = "add a batch axis of size 1 in front";
    let batched = [&[1], shape].concat();
    if let Some(hint) = transposition(shape, axes) {
        Some(hint)
    } else if fits(&batched, axes) {
        Some(ADD_BATCH.into())
    } else if fits(&[shape, &[1]].concat(), axes) {
        Some("add an axis of size 1 at the end".into())
    } else if let Some(hint) = transposition(&batched, axes) {
        Some(format!("{hint}, after you {ADD_BATCH}"))
    } else if shape.strip_prefix(&[1]).is_some_and(|rest| fits(rest, axes)) {
        Some("remove its first axis".into())
    } else if shape.len() == axes.len() && shape.len() > 1 && fits(&shape[1..], &axes[1..]) {
        Some(format!("the model was exported for batches of exactly {}", axes[0]))
    } else {
        None
    }
}

fn transposition(shape: &[usize], axes: &[Axis]) -> Option<String> {
    const LAST: &str = "this looks like channels-last";
    const FIRST: &str = "this looks like channels-first";
    let orders: [(&[usize], &str, &str); 8] = [
        (&[1, 0], "rows and columns seem to be", "swapped"),
        (&[0, 2, 1], "its last two axes seem to be", "swapped"),
        (&[2, 0, 1], LAST, "(HWC) data"),
        (&[1, 2, 0], FIRST, "(CHW) data"),
        (&[0, 3, 1, 2], LAST, "(NHWC) data"),
        (&[0, 2, 3, 1], FIRST, "(NCHW) data"),
        (&[0, 4, 1, 2, 3], LAST, "(NDHWC) data"),
        (&[0, 2, 3, 4, 1], FIRST, "(NCDHW) data"),
    ];
    let (order, what, layout) = orders.into_iter().find(|(order, ..)| {
        order.len() == shape.len() && fits(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), axes)
    })?;
    Some(format!("{what} {layout}; transpose it with axes ({})", order.iter().join(", ")))
}

#[cfg(test)]
mod tests {
    use sardonyx_graph::AxisSize;

    use super::*;

    #[test]
    fn hints_name_the_likely_mistake() {
        let cases: [(&[usize], &[i64], Option<&str>); 9] = [
            (&[1, 224, 224, 3], &[-1, 3, 224, 224], Some("(NHWC) data; transpose it with axes (0, 3, 1, 2)")),
            (&[1, 3, 64, 48], &[-1, -1, -1, 3], Some("(NCHW) data; transpose it with axes (0, 2, 3, 1)")),
            (&[3, 224, 224], &[-1, 3, 224, 224], Some("add a batch axis of size 1 in front")),
            (&[9, 9, 3], &[1, 3, 9, 9], Some("(0, 3, 1, 2), after you add a batch axis of size 1 in front")),
            (&[4, 10], &[-1, 4], Some("swapped; transpose it with axes (1, 0)")),
            (&[10], &[-1, 1], Some("add an axis of size 1 at the end")),
            (&[1], &[], Some("remove its first axis")),
            (&[5, 7], &[1, 7], Some("batches of exactly 1")),
            (&[1, 3, 100, 100], &[-1, 3, 224, 224], None),
        ];
        for (shape, declared, ending) in cases {
            let axes: Vec<Axis> = declared.iter().map(|&size| AxisSize::Value(size).into()).collect();
            match (shape_hint(shape, &axes), ending) {
                (Some(hint), Some(ending)) => assert!(hint.ends_with(ending), "{shape:?}: {hint}"),
                (hint, ending) => assert_eq!(hint.as_deref(), ending, "{shape:?}"),
            }
        }
    }
}
