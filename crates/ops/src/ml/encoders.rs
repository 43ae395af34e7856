//! Categorical encoders: LabelEncoder, CategoryMapper and OneHotEncoder.

use super::lookup::{Lookup, Positions};
use super::{read_list, read_one_of};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("CategoryMapper", label_encoder).in_domain(ML),
    composite("LabelEncoder", label_encoder).in_domain(ML).adapters(&[up(2, keys_and_values)]),
    composite("OneHotEncoder", one_hot_encoder).in_domain(ML),
];

/// Replaces each key with its value, and anything else with a default.
struct Encoder {
    keys: Tensor,
    values: Tensor,
    default: Tensor,
}

impl Encoder {
    fn new(node: &mut NodeReader, keys: Tensor, values: Tensor) -> Result<Self> {
        ensure!(keys.len() == values.len(), "it has {} keys for {} values", keys.len(), values.len());
        let string = node.string("default_string")?.unwrap_or("_Unused");
        let integer = node.int("default_int64")?.unwrap_or(-1);
        let float = node.float("default_float")?.unwrap_or(-0.0);
        let default = match (read_list(node, "default_tensor")?, values.dtype()) {
            (Some(default), dtype) => {
                let fits = default.len() == 1 && default.dtype() == dtype;
                ensure!(fits, "its default_tensor must be one {dtype}, as its values are");
                default
            }
            (None, DType::String) => Tensor::from_strings(&[1], vec![string.to_owned()])?,
            (None, dtype) if dtype.is_float() => Tensor::vector(vec![float]).cast(dtype)?,
            (None, dtype) => Tensor::vector(vec![integer]).cast(dtype)?,
        };
        Ok(Self { keys, values, default })
    }

    fn apply(self, to: &mut Program, x: ValueId) -> Result<ValueId> {
        let lookup = Lookup { positions: Shared::new(Positions::new(&self.keys)?), refuses_others: false };
        let choices = [to.constant(self.values), to.constant(self.default)];
        let (choices, positions) = (to.concat(choices, 0)?, to.add(lookup, [x])?);
        to.gather(choices, positions, 0)
    }
}

/// `LabelEncoder` and `CategoryMapper`.
fn label_encoder(node: &mut NodeReader) -> Result<Lowering> {
    let empty = |dtype| Tensor::zeros(dtype, &[0]);
    let (strings, integers) = if node.op_type() == "CategoryMapper" {
        let strings = read_list(node, "cats_strings")?.unwrap_or(empty(DType::String)?);
        (strings, read_list(node, "cats_int64s")?.unwrap_or(empty(DType::I64)?))
    } else if node.version() == 1 {
        let strings = read_list(node, "classes_strings")?.unwrap_or(empty(DType::String)?);
        let numbers = Tensor::vector((0..strings.len() as i64).collect());
        (strings, numbers)
    } else {
        let keys = read_one_of(node, &["keys_floats", "keys_int64s", "keys_strings", "keys_tensor"])?;
        let values = ["values_floats", "values_int64s", "values_strings", "values_tensor"];
        let values = read_one_of(node, &values)?;
        let encoder = Encoder::new(node, keys, values)?;
        return lowering(|to, inputs| encoder.apply(to, inputs.get(0)?));
    };
    // These versions map in both directions.
    let of_strings = Encoder::new(node, strings.clone(), integers.clone())?;
    let of_integers = Encoder::new(node, integers, strings)?;
    lowering(move |to, inputs| {
        let x = inputs.get(0)?;
        let encoder = if to.dtype(x) == DType::String { of_strings } else { of_integers };
        encoder.apply(to, x)
    })
}

/// One-hot encodes each element along a new last axis.
fn one_hot_encoder(node: &mut NodeReader) -> Result<Lowering> {
    let positions = Positions::new(&read_one_of(node, &["cats_int64s", "cats_strings"])?)?;
    let lookup = Lookup { positions: Shared::new(positions), refuses_others: !node.flag("zeros", true)? };
    lowering(move |to, inputs| {
        let mut x = inputs.get(0)?;
        if to.dtype(x).is_float() {
            // NaN would otherwise become the category 0.
            let is_number = to.equal(x, x)?;
            x = to.select(is_number, x, f64::NEG_INFINITY)?;
            x = to.cast(x, DType::I64)?;
        }
        let places = to.arange(lookup.positions.len() as i64)?;
        let positions = to.add(lookup, [x])?;
        let positions = to.unsqueeze(positions, [-1])?;
        let hot = to.equal(positions, places)?;
        to.cast(hot, DType::F32)
    })
}

/// Upgrades LabelEncoder-1, which maps between `classes_strings` and their indices, to explicit keys and values.
fn keys_and_values(cx: &mut Rewrite) -> Result<()> {
    let Some(AttributeValue::Strings(classes)) = cx.node.remove_attribute("classes_strings") else {
        bail!(Invalid, "it lacks the attribute \"classes_strings\"")
    };
    let (positions, strings, unused) = match cx.dtype(&cx.input(0))? {
        DType::String => ("values_int64s", "keys_strings", "default_string"),
        _ => ("keys_int64s", "values_strings", "default_int64"),
    };
    cx.set(positions, signed(0..classes.len()));
    cx.set(strings, AttributeValue::Strings(classes));
    cx.remove(unused);
    Ok(())
}
