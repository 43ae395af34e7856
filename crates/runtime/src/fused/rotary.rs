use std::iter::zip;

use sardonyx_kernels::strided::{self, Walk};
use sardonyx_kernels::vectorized;

use crate::prelude::*;

/// Rotary position embedding, `x * cos + Concat(-x2, x1) * sin`, where `x1` and `x2` are the halves of the last axis.
/// It takes those three, of `f32`. The tables have the last axis of `x`, and broadcast along the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Rotary;

impl Op for Rotary {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        (1..3).try_for_each(|table| {
            check_broadcasts_to(cx.fact(table)?, cx.fact(0)?, "a table of the rotation")
        })?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (mut output, shape, isa) = (cx.allocate(0)?, cx.output_shape(0)?, cx.cpu.isa);
        let (x, cos, sin, width) =
            (cx.input(0)?.as_slice::<f32>()?, cx.input(1)?, cx.input(2)?, shape[shape.len() - 1]);
        let strides = [cos, sin].map(|table| strided::broadcast(table.shape(), shape.len()));
        let starts = Walk::new(&shape[..shape.len() - 1], [&strides[0], &strides[1]]);
        let (cos, sin) = (cos.as_slice::<f32>()?, sin.as_slice::<f32>()?);
        cx.cpu.threads.for_rows(output.as_mut_slice::<f32>()?, width, 2 * width, |rows, output| {
            let lines = zip(x[rows.start * width..].chunks_exact(width), output.chunks_exact_mut(width));
            vectorized!(
                isa,
                for ((x, output), [a, b]) in zip(lines, starts.from(rows.start)) {
                    for (own, other, sign) in [(0, width / 2, -1.0), (width / 2, 0, 1.0)] {
                        let (pairs, angles) = (
                            zip(&x[own..], &x[other..]),
                            zip(&cos[a as usize + own..], &sin[b as usize + own..]),
                        );
                        for (to, ((x, y), (cos, sin))) in
                            zip(&mut output[own..][..width / 2], zip(pairs, angles))
                        {
                            *to = x * cos + sign * y * sin;
                        }
                    }
                }
            );
            Ok(())
        })?;
        cx.set(0, output)
    }
}
