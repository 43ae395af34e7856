use std::iter::zip;

use foldhash::{HashMap, HashMapExt};

use crate::prelude::*;

/// A hash map from a key to its index in a list. The last of duplicate keys wins, and all NaNs are equal.
pub struct Positions {
    strings: HashMap<String, usize>,
    numbers: HashMap<i64, usize>,
    dtype: DType,
    len: usize,
}

impl Positions {
    pub fn new(keys: &Tensor) -> Result<Self> {
        let (mut strings, mut numbers) = (HashMap::new(), HashMap::new());
        match keys.as_strings() {
            Ok(keys) => strings.extend(keys.iter().cloned().zip(0..)),
            Err(_) => numbers.extend(as_integers(keys)?.as_slice::<i64>()?.iter().copied().zip(0..)),
        }
        Ok(Self { strings, numbers, dtype: keys.dtype(), len: keys.len() })
    }

    /// The number of keys, which is also the index returned for a missing key.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn check(&self, dtype: DType) -> Result<()> {
        ensure!(
            dtype.class() == self.dtype.class(),
            "it looks up {}, but its input holds {dtype}",
            self.dtype
        );
        Ok(())
    }

    pub fn of(&self, keys: &Tensor) -> Result<Vec<usize>> {
        ensure_memory(keys.len(), 3 * size_of::<usize>())?;
        let mut positions = vec![0; keys.len()];
        self.find(Threads::ONE, keys, &mut positions, |position| position)?;
        Ok(positions)
    }

    fn find<T: Send>(
        &self,
        threads: Threads,
        keys: &Tensor,
        found: &mut [T],
        convert: impl Fn(usize) -> T + Sync,
    ) -> Result<()> {
        if !keys.is_empty() {
            self.check(keys.dtype())?;
        }
        let or_len = |position: Option<&usize>| convert(position.copied().unwrap_or(self.len));
        let keys = if keys.dtype() == DType::String { keys.clone() } else { as_integers(keys)? };
        threads.for_rows(found, 1, 8, |range, found| {
            match keys.as_strings() {
                Ok(keys) => {
                    zip(found, &keys[range]).for_each(|(to, key)| *to = or_len(self.strings.get(key)))
                }
                Err(_) => zip(found, &keys.as_slice::<i64>()?[range])
                    .for_each(|(to, key)| *to = or_len(self.numbers.get(key))),
            }
            Ok(())
        })
    }
}

/// Maps numbers to integer hash keys, which are equal exactly when the numbers are.
fn as_integers(numbers: &Tensor) -> Result<Tensor> {
    if !numbers.dtype().is_float() {
        return numbers.cast(DType::I64);
    }
    // Adding zero drops the sign of -0.
    let bits = |x: &f64| if x.is_nan() { -1 } else { (x + 0.0).to_bits().cast_signed() };
    Ok(Tensor::vector(numbers.cast(DType::F64)?.as_slice()?.iter().map(bits).collect()))
}

/// The index of each element among the keys, or the number of keys if it is missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub positions: Shared<Positions>,
    pub refuses_others: bool,
}

impl Op for Lookup {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        self.positions.check(cx.dtype(0)?)?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let found = output.as_mut_slice()?;
        self.positions.find(cx.cpu.threads, input, found, |position| position as i64)?;
        if self.refuses_others
            && let Some(index) = found.iter().position(|&position| position == self.positions.len() as i64)
        {
            let unknown = input.window(index, &[1])?.cast(DType::String)?;
            bail!(Invalid, "{:?} is not among its categories", unknown.as_strings()?[0]);
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        true
    }
}
