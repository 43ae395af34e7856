//! Compares a value with the one that was expected.

use std::iter::zip;

use sardonyx_data::to_json;
use sardonyx_tensor::{DType, Map, Result, Tensor, TypeClass, Value};

use super::{Difference, Mismatch, Tolerance};

/// How many elements are widened at a time, so that comparing large weights takes little memory.
const CHUNK: usize = 1 << 14;

pub struct Comparison<'a> {
    pub tolerance: Tolerance,
    pub mismatches: &'a mut Vec<Mismatch>,
}

/// How far an element is from the expected one, and how large that is.
type Gap = (f64, f64);

impl Comparison<'_> {
    pub fn values(&mut self, name: &str, got: &Value, expected: &Value) -> Result<()> {
        match (got, expected) {
            (Value::Tensor(ours), Value::Tensor(theirs))
                if (ours.dtype(), ours.shape()) == (theirs.dtype(), theirs.shape()) =>
            {
                self.tensors(name, ours, theirs)
            }
            (Value::Sequence(ours), Value::Sequence(theirs))
                if ours.items().len() == theirs.items().len() =>
            {
                let mut pairs = zip(ours.items(), theirs.items()).enumerate();
                pairs.try_for_each(|(index, (a, b))| self.values(&format!("{name}[{index}]"), a, b))
            }
            (Value::Map(ours), Value::Map(theirs)) if ours.keys().len() == theirs.keys().len() => {
                let (ours, theirs) = (entries(ours)?, entries(theirs)?);
                zip(ours, theirs).try_for_each(|((key, a), (expected_key, b))| {
                    if key == expected_key {
                        return self.values(&format!("{name}[{key}]"), &a, &b);
                    }
                    self.differs_in_form(name, format!("a map with key {key}"), format!("key {expected_key}"))
                })
            }
            (Value::None, Value::None) => Ok(()),
            _ => self.differs_in_form(name, form(got), form(expected)),
        }
    }

    fn differs_in_form(&mut self, name: &str, got: String, expected: String) -> Result<()> {
        self.mismatches
            .push(Mismatch { output: name.to_owned(), difference: Difference::Form { got, expected } });
        Ok(())
    }

    fn tensors(&mut self, name: &str, got: &Tensor, expected: &Tensor) -> Result<()> {
        if got == expected {
            return Ok(());
        }
        let (mut count, mut worst) = (0, None::<(usize, f64, f64)>);
        for start in (0..got.len()).step_by(CHUNK) {
            let chunk = |tensor: &Tensor| tensor.window(start, &[CHUNK.min(got.len() - start)]);
            for (position, (gap, magnitude)) in (start..).zip(gaps(&chunk(got)?, &chunk(expected)?)?) {
                let allowed =
                    if gap.is_finite() { self.tolerance.allowed(got.dtype(), magnitude) } else { 0.0 };
                if gap > allowed {
                    count += 1;
                    worst = worst.filter(|worst| worst.1 >= gap).or(Some((position, gap, allowed)));
                }
            }
        }
        if let Some((position, gap, allowed)) = worst {
            let difference = Difference::Elements {
                count,
                total: got.len(),
                worst: index_of(position, got.shape()),
                got: element(got, position)?,
                expected: element(expected, position)?,
                gap,
                allowed,
            };
            self.mismatches.push(Mismatch { output: name.to_owned(), difference });
        }
        Ok(())
    }
}

fn gaps(got: &Tensor, expected: &Tensor) -> Result<Vec<Gap>> {
    Ok(match got.dtype().class() {
        TypeClass::String => {
            let pairs = zip(got.as_strings()?, expected.as_strings()?);
            pairs.map(|(a, b)| (if a == b { 0.0 } else { f64::INFINITY }, 0.0)).collect()
        }
        TypeClass::Float => zip(floats(got)?, floats(expected)?).map(float_gap).collect(),
        TypeClass::Complex => {
            let parts: Vec<Gap> = zip(floats(got)?, floats(expected)?).map(float_gap).collect();
            parts.as_chunks().0.iter().map(|[re, im]| (re.0.hypot(im.0), re.1.hypot(im.1))).collect()
        }
        _ => zip(integers(got)?, integers(expected)?)
            .map(|(a, b)| ((a - b).abs() as f64, b.abs() as f64))
            .collect(),
    })
}

fn float_gap((got, expected): (f64, f64)) -> Gap {
    if got == expected || got.is_nan() && expected.is_nan() {
        (0.0, if expected.is_finite() { expected.abs() } else { 0.0 })
    } else if got.is_finite() && expected.is_finite() {
        ((got - expected).abs(), expected.abs())
    } else {
        (f64::INFINITY, 0.0)
    }
}

/// The elements, or the real and imaginary parts of complex ones.
fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(as_real(tensor)?.cast(DType::F64)?.as_slice()?.to_vec())
}

/// A complex tensor's real and imaginary parts, along a further axis. Any other tensor is unchanged.
pub fn as_real(tensor: &Tensor) -> Result<Tensor> {
    let parts = |dtype| Tensor::from_bytes(dtype, &[tensor.shape(), &[2]].concat(), tensor.bytes());
    match tensor.dtype() {
        DType::Complex64 => parts(DType::F32),
        DType::Complex128 => parts(DType::F64),
        _ => Ok(tensor.clone()),
    }
}

fn integers(tensor: &Tensor) -> Result<Vec<i128>> {
    Ok(match tensor.as_slice::<u64>() {
        Ok(unsigned) => unsigned.iter().map(|&value| value.into()).collect(),
        Err(_) => tensor.cast(DType::I64)?.as_slice::<i64>()?.iter().map(|&value| value.into()).collect(),
    })
}

fn element(tensor: &Tensor, position: usize) -> Result<String> {
    let element = tensor.window(position, &[])?;
    if element.dtype().class() == TypeClass::Complex {
        let parts = floats(&element)?;
        return Ok(format!("{}{:+}i", parts[0], parts[1]));
    }
    let json = to_json(&element.into())?.to_string();
    Ok(if tensor.dtype() == DType::String { json } else { json.replace('"', "") })
}

fn index_of(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, size) in zip(&mut index, shape).rev() {
        (*coordinate, position) = (position % size, position / size);
    }
    index
}

/// A map's entries, in the order of their keys' spelling.
fn entries(map: &Map) -> Result<Vec<(String, Value)>> {
    let entry = |index| Ok((element(map.keys(), index)?, map.values().window(index, &[])?.into()));
    let mut entries = (0..map.keys().len()).map(entry).collect::<Result<Vec<(String, Value)>>>()?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

fn form(value: &Value) -> String {
    match value {
        Value::Tensor(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
        Value::Sequence(sequence) => format!("a sequence of {}", sequence.items().len()),
        Value::Map(map) => format!("a map of {}", map.keys().len()),
        other => other.describe().to_owned(),
    }
}
