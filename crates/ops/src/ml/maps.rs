//! CastMap and DictVectorizer, which turn a map into one row.

use sardonyx_graph::TypeKind;
use sardonyx_tensor::Map;

use super::{Positions, read_one_of};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<CastMap>("CastMap").in_domain(ML),
    composite("DictVectorizer", dict_vectorizer).in_domain(ML),
];

/// The declared types of a map's keys and values.
fn map_types(fact: &Fact) -> Result<(DType, DType)> {
    if let Some(TypeKind::Map { key: Some(key), value }) = fact.container.as_ref().map(|ty| &ty.kind)
        && let Some(value) = value.as_tensor().and_then(|value| value.dtype)
    {
        return Ok((*key, value));
    }
    bail!(Invalid, "it takes a map of numbers or strings, not {}", fact.to_type())
}

fn given_map<'a>(cx: &Run<'a>) -> Result<&'a Map> {
    match cx.value(0)? {
        Value::Map(map) => Ok(map),
        other => bail!(Invalid, "it takes a map, not {}", other.describe()),
    }
}

/// Sets the output to a row with the map's values at the indices `places`, and zeros or empty strings elsewhere.
fn set_row(cx: &mut Run, width: usize, places: &[usize]) -> Result<()> {
    let values = given_map(cx)?.values().cast(cx.output_dtype(0))?;
    let mut row = Tensor::zeros(values.dtype(), &[1, width])?;
    with_movable!(values.dtype(), T => {
        let row = T::of_mut(&mut row)?;
        for (&place, value) in places.iter().zip(T::of(&values)?).filter(|(place, _)| **place < width) {
            row[place].clone_from(value);
        }
    });
    cx.set(0, row)
}

/// Puts each value of a map at its key's index in the vocabulary. Other keys are ignored.
fn dict_vectorizer(node: &mut NodeReader) -> Result<Lowering> {
    let vocabulary = Positions::new(&read_one_of(node, &["int64_vocabulary", "string_vocabulary"])?)?;
    lowering(move |to, inputs| {
        let (key, dtype) = map_types(to.fact(inputs.get(0)?))?;
        vocabulary.check(key)?;
        to.add(Vectorize { vocabulary: Shared::new(vocabulary), dtype }, [inputs.get(0)?])
    })
}

#[derive(Clone, Debug, PartialEq)]
struct Vectorize {
    vocabulary: Shared<Positions>,
    dtype: DType,
}

impl Op for Vectorize {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.dtype);
        cx.set_shape(0, dims_of(&[1, self.vocabulary.len()]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        set_row(cx, self.vocabulary.len(), &self.vocabulary.of(given_map(cx)?.keys())?)
    }
}

/// Gives a map's values in the order of their integer keys.
#[derive(Clone, Debug, PartialEq)]
pub struct CastMap {
    dtype: DType,
    /// `max_map`, in sparse form: each key is then its value's index in a row of this length.
    width: Option<usize>,
}

impl Read for CastMap {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let types = [("TO_FLOAT", DType::F32), ("TO_STRING", DType::String), ("TO_INT64", DType::I64)];
        let is_sparse = node.choice("map_form", &[("DENSE", false), ("SPARSE", true)])?;
        let width = node.int("max_map")?.unwrap_or(1);
        ensure!(!is_sparse || width > 0, "its max_map is {width}, but must be positive");
        Ok(Self { dtype: node.choice("cast_to", &types)?, width: is_sparse.then_some(width as usize) })
    }
}

impl Op for CastMap {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.dtype);
        cx.set_shape(0, Dims::from_iter([Dim::ONE, self.width.map_or(Dim::Unknown, Dim::from)]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let keys = given_map(cx)?.keys();
        ensure!(keys.dtype() == DType::I64, "it takes a map with keys of int64, not {}", keys.dtype());
        let keys = keys.as_slice::<i64>()?;
        let Some(width) = self.width else {
            let mut sorted = keys.to_vec();
            sorted.sort_unstable();
            let ranks: Vec<_> = keys.iter().map(|key| sorted.partition_point(|other| other < key)).collect();
            return set_row(cx, keys.len(), &ranks);
        };
        let place = |&key: &i64| {
            let place = usize::try_from(key).ok().filter(|&place| place < width);
            place.ok_or_else(|| err!(Invalid, "the key {key} is out of range for a max_map of {width}"))
        };
        set_row(cx, width, &keys.iter().map(place).collect::<Result<Vec<_>>>()?)
    }
}
