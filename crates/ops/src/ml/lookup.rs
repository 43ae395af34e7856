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
            Err(_) => numbers.extend(as_integers(keys)?.into_iter().zip(0..)),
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
        let or_len = |position: Option<&usize>| position.copied().unwrap_or(self.len);
        if !keys.is_empty() {
            self.check(keys.dtype())?;
        }
        ensure_memory(keys.len(), 3 * size_of::<usize>())?;
        Ok(match keys.as_strings() {
            Ok(keys) => keys.iter().map(|key| or_len(self.strings.get(key))).collect(),
            Err(_) => as_integers(keys)?.iter().map(|key| or_len(self.numbers.get(key))).collect(),
        })
    }
}

/// Maps numbers to integer hash keys, which are equal exactly when the numbers are.
fn as_integers(numbers: &Tensor) -> Result<Vec<i64>> {
    if !numbers.dtype().is_float() {
        return Ok(numbers.cast(DType::I64)?.as_slice()?.to_vec());
    }
    // Adding zero drops the sign of -0.
    let bits = |x: &f64| if x.is_nan() { -1 } else { (x + 0.0).to_bits().cast_signed() };
    Ok(numbers.cast(DType::F64)?.as_slice()?.iter().map(bits).collect())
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
        let found = self.positions.of(input)?;
        if self.refuses_others
            && let Some(index) = found.iter().position(|&position| position == self.positions.len())
        {
            let unknown = input.window(index, &[1])?.cast(DType::String)?;
            bail!(Invalid, "{:?} is not among its categories", unknown.as_strings()?[0]);
        }
        output.as_mut_slice()?.iter_mut().zip(found).for_each(|(to, position)| *to = position as i64);
        cx.set(0, output)
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        true
    }
}
