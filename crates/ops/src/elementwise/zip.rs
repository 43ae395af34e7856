//! Broadcasting loops for any element type. `f32` uses `Formula` in the kernels crate instead.

use crate::prelude::*;

/// Fills a contiguous run of the output, given each input's offset and whether its stride is 1 (or else 0).
type Fill<'a, T, const N: usize> = dyn Fn([usize; N], [bool; N], &mut [T]) + Sync + 'a;

/// Splits the output into runs along which each input is either contiguous or broadcast.
pub fn for_runs<T: Send, const N: usize>(
    threads: Threads,
    inputs: [&[usize]; N],
    shape: &[usize],
    output: &mut [T],
    fill: &Fill<T, N>,
) -> Result<()> {
    let strides = inputs.map(|input| strided::broadcast(input, shape.len()));
    let mut rows = Walk::<N>::new(shape, std::array::from_fn(|n| &strides[n][..]));
    let row = rows.pop();
    let advances = row.strides.map(|stride| stride != 0);
    threads.for_rows(output, 1, 1, |range, mut rest| {
        let mut skipped = range.start % row.size;
        for starts in rows.from(range.start / row.size) {
            let len = rest.len().min(row.size - skipped);
            let Some(run) = rest.split_off_mut(..len).filter(|_| len > 0) else { break };
            fill(
                std::array::from_fn(|n| starts[n] as usize + if advances[n] { skipped } else { 0 }),
                advances,
                run,
            );
            skipped = 0;
        }
        Ok(())
    })
}

/// Applies `function` to the elements of the first two inputs, which are `a` and `b`.
pub fn zip<T: Sync, U: Send>(
    cx: &Run,
    a: &[T],
    b: &[T],
    output: &mut [U],
    function: impl Fn(&T, &T) -> U + Sync,
) -> Result<()> {
    let shapes = [cx.input(0)?.shape(), cx.input(1)?.shape()];
    for_runs(cx.cpu.threads, shapes, cx.output_shape(0)?, output, &|starts, advances, output| {
        let (a, b, output) = (&a[starts[0]..], &b[starts[1]..], output.iter_mut());
        match advances {
            [true, true] => output.zip(a.iter().zip(b)).for_each(|(to, (a, b))| *to = function(a, b)),
            [true, false] => output.zip(a).for_each(|(to, a)| *to = function(a, &b[0])),
            // If neither input advances, the run has one element.
            [false, _] => output.zip(b).for_each(|(to, b)| *to = function(&a[0], b)),
        }
    })
}
