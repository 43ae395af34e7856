//! The kernel that all scatters share: it writes updates into the data, or into a copy of it.

use std::hint::select_unpredictable;

use sardonyx_tensor::with_number;

use crate::prelude::*;

/// What an update does to the element that it addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScatterReduction {
    #[default]
    Replace,
    Add,
    Mul,
    Max,
    Min,
    /// The mean of the element and all its updates. Integers are rounded down.
    Mean,
}

impl Read for ScatterReduction {
    fn read(node: &mut NodeReader) -> Result<Self> {
        use ScatterReduction::*;
        let all = [("none", Replace), ("add", Add), ("mul", Mul), ("max", Max), ("min", Min), ("mean", Mean)];
        let known = match node.version() {
            ..18 => 3,
            18..29 => 5,
            _ => all.len(),
        };
        node.choice("reduction", &all[..known])
    }
}

impl ScatterReduction {
    pub(super) fn check(self, dtype: DType) -> Result<()> {
        let is_defined = match dtype.class() {
            TypeClass::String => self == ScatterReduction::Replace,
            TypeClass::Complex => {
                matches!(self, ScatterReduction::Replace | ScatterReduction::Add | ScatterReduction::Mul)
            }
            TypeClass::Bool => self != ScatterReduction::Mean,
            _ => true,
        };
        ensure!(is_defined, "the reduction {self:?} is not defined for {dtype}");
        Ok(())
    }
}

/// Sets the output to the first input, with the slices of `width` elements at `starts` updated.
pub(super) fn set_updated(
    cx: &mut Run,
    how: ScatterReduction,
    starts: &[usize],
    width: usize,
    updates: &Tensor,
) -> Result<()> {
    let mut output = cx.take_or_copy()?;
    Slices { cpu: cx.cpu, starts, width }.reduction(how, &mut output, updates)?;
    cx.set(0, output)
}

/// The slices of an output that are updated, in order.
struct Slices<'a> {
    cpu: Cpu,
    starts: &'a [usize],
    width: usize,
}

impl Slices<'_> {
    fn reduction(&self, how: ScatterReduction, output: &mut Tensor, updates: &Tensor) -> Result<()> {
        // Accounts for the sort order that `by_slice` allocates.
        ensure_memory(
            if how == ScatterReduction::Mean { self.starts.len() } else { 0 },
            2 * size_of::<usize>(),
        )?;
        match (how, output.dtype()) {
            (ScatterReduction::Replace, dtype) => with_movable!(dtype, T => {
                self.update(T::of_mut(output)?, T::of(updates)?, |_, new| T::clone(new))
            }),
            (ScatterReduction::Add | ScatterReduction::Max, DType::Bool) => {
                self.update::<u8>(output.bits_mut()?, updates.bits()?, |old, new| old | new)
            }
            (_, DType::Bool) => self.update::<u8>(output.bits_mut()?, updates.bits()?, |old, new| old & new),
            (_, DType::Complex64) => self.complex::<f32>(how, output.bits_mut()?, updates.bits()?),
            (_, DType::Complex128) => self.complex::<f64>(how, output.bits_mut()?, updates.bits()?),
            (_, dtype) => {
                with_number!(dtype, T => self.real::<T>(how, output.as_mut_slice()?, updates.as_slice()?),
                _ => bail!(Unsupported, "cannot combine elements of {dtype}"))
            }
        }
    }

    /// Each thread takes the updates of its own part of the output, so those of one element keep their order.
    fn update<T: Send + Sync>(
        &self,
        output: &mut [T],
        updates: &[T],
        reduction: impl Fn(&T, &T) -> T + Sync,
    ) -> Result<()> {
        let (&Self { cpu, starts, width }, len) = (self, output.len() / self.width);
        let threads = if width < 8 { Threads::ONE } else { cpu.threads.for_work(updates.len()) };
        let each = len.div_ceil(threads.count()) * width;
        let mut parts: SmallVec<[_; 8]> = output.chunks_mut(each).collect();
        threads.for_rows(&mut parts, 1, updates.len(), |numbers, parts| {
            for (number, part) in numbers.zip(parts) {
                if width == 1 {
                    starts.iter().zip(updates).for_each(|(&at, new)| part[at] = reduction(&part[at], new));
                    continue;
                }
                for (&start, slice) in starts.iter().zip(updates.chunks_exact(width)) {
                    let own = part.get_mut(start.wrapping_sub(number * each)..).unwrap_or_default();
                    own.iter_mut().zip(slice).for_each(|(old, new)| *old = reduction(old, new));
                }
            }
            Ok(())
        })
    }

    fn real<T: Number>(&self, how: ScatterReduction, output: &mut [T], updates: &[T]) -> Result<()> {
        macro_rules! arithmetic {
            ($operator:tt, $wrapping:ident) => {
                self.update(output, updates, |&old, &new| match T::DTYPE {
                    DType::F32 => T::from_f32(old.cast::<f32>() $operator new.cast::<f32>()),
                    dtype if dtype.is_float() => T::from_f64(old.to_f64() $operator new.to_f64()),
                    _ => T::from_i64(old.to_i64().$wrapping(new.to_i64())),
                })
            };
        }
        let choose = |is_better: bool, old: T, new: T| {
            select_unpredictable(is_better | new.to_f64().is_nan(), new, old)
        };
        match how {
            ScatterReduction::Add => arithmetic!(+, wrapping_add),
            ScatterReduction::Mul => arithmetic!(*, wrapping_mul),
            ScatterReduction::Max => self.update(output, updates, |&old, &new| choose(new > old, old, new)),
            ScatterReduction::Min => self.update(output, updates, |&old, &new| choose(new < old, old, new)),
            _ => {
                self.mean(output, updates);
                Ok(())
            }
        }
    }

    fn complex<T: Number>(
        &self,
        how: ScatterReduction,
        output: &mut [[T; 2]],
        updates: &[[T; 2]],
    ) -> Result<()> {
        self.update(output, updates, |old, new| {
            let ([a, b], [c, d]) = (old.map(T::to_f64), new.map(T::to_f64));
            (if how == ScatterReduction::Add { [a + c, b + d] } else { [a * c - b * d, a * d + b * c] })
                .map(T::from_f64)
        })
    }

    /// The indices of the updates, sorted so that updates to the same slice are adjacent.
    fn by_slice(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.starts.len()).collect();
        order.sort_by_key(|&update| self.starts[update]);
        order
    }

    fn mean<T: Number>(&self, output: &mut [T], updates: &[T]) {
        for group in self.by_slice().chunk_by(|&a, &b| self.starts[a] == self.starts[b]) {
            let count = group.len() + 1;
            for (column, old) in output[self.starts[group[0]]..][..self.width].iter_mut().enumerate() {
                let values = group.iter().map(|update| updates[update * self.width + column]).chain([*old]);
                *old = if T::DTYPE.is_float() {
                    let sum: f64 = values.clone().map(T::to_f64).sum();
                    // Finite values have a finite mean, even where their sum overflows.
                    let of_shares = || values.map(|value| value.to_f64() / count as f64).sum();
                    T::from_f64(if sum.is_finite() { sum / count as f64 } else { of_shares() })
                } else {
                    let exact = |value: T| match T::DTYPE {
                        DType::U64 => i128::from(value.to_i64() as u64),
                        _ => i128::from(value.to_i64()),
                    };
                    T::from_i64(values.map(exact).sum::<i128>().div_euclid(count as i128) as i64)
                };
            }
        }
    }
}
