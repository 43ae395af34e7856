use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<CDist>("CDist").in_domain(MICROSOFT)];

/// The distance from each row of one matrix to each row of another.
/// The kernel sums squared differences. The faster `|a|² - 2ab + |b|²` cancels badly for near neighbours.
#[derive(Clone, Debug, PartialEq)]
pub struct CDist {
    takes_root: bool,
}

impl Read for CDist {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { takes_root: node.choice("metric", &[("sqeuclidean", false), ("euclidean", true)])? })
    }
}

fn squared_distance<T: Number>(a: &[T], b: &[T]) -> f64 {
    let square = |(a, b): (&T, &T)| (a.to_f64() - b.to_f64()).powi(2);
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut totals = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        totals.iter_mut().zip(a.iter().zip(b)).for_each(|(total, pair)| *total += square(pair));
    }
    totals.into_iter().chain(a_rest.iter().zip(b_rest).map(square)).sum()
}

impl CDist {
    fn compute<T: Number>(&self, cx: &Run, output: &mut [T]) -> Result<()> {
        let (a, b) = (cx.input(0)?.as_slice::<T>()?, cx.input(1)?.as_slice::<T>()?);
        let (others, len) = (cx.input(1)?.shape()[0], cx.input(1)?.shape()[1]);
        cx.cpu.threads.for_rows(output, 1, len + 1, |pairs, output| {
            for (pair, distance) in pairs.zip(output) {
                let squared =
                    squared_distance(&a[pair / others * len..][..len], &b[pair % others * len..][..len]);
                *distance = T::from_f64(if self.takes_root { squared.sqrt() } else { squared });
            }
            Ok(())
        })
    }
}

impl Op for CDist {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_rank(0, 2);
        match (cx.shape(0)?, cx.shape(1)?) {
            ([rows, len], [others, other_len]) if len.equals(other_len) != Some(false) => {
                cx.set_shape(0, &[rows.clone(), others.clone()][..])
            }
            (a, b) => {
                bail!(Invalid, "it needs two matrices of one width, not {} and {}", ShowDims(a), ShowDims(b))
            }
        }
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_type!(output.dtype(), T in [f32, f64] => self.compute::<T>(cx, output.as_mut_slice()?)?);
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn steps_per_element(&self, cx: &Infer) -> Option<usize> {
        cx.shape(0).ok()?.last()?.size()
    }
}
