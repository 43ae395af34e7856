//! Broadcasting for element-wise functions of any type. Floats have [`Formula`](crate::pointwise::Formula) too.
//!
//! What is broadcast is written out first, so that a function needs only one loop, over slices of equal length.

use std::array::from_fn;

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};
use sardonyx_tensor::{Result, Tensor};

use crate::copy::Region;
use crate::strided::{self, Walk};
use crate::{Cpu, Scratch};

/// The copies that are made of an element that a whole run shares.
const BLOCK: usize = 1024;

/// Inputs whose contiguous runs are shorter than this are expanded in full.
const SHORT: usize = 32;

type Kernel<'a, const N: usize> = dyn Fn([&[u8]; N], &mut [u8]) + Sync + 'a;

/// Calls `kernel` with the bytes of matching stretches of the inputs and the output. None may hold strings.
pub fn zip<const N: usize>(
    cpu: Cpu,
    inputs: [&Tensor; N],
    output: &mut Tensor,
    kernel: &Kernel<N>,
) -> Result<()> {
    let (size, sizes) = (output.dtype().size(), inputs.map(|input| input.dtype().size()));
    let mut strides = inputs.map(|input| strided::broadcast(input.shape(), output.rank()));
    let walk = |strides: &[strided::Strides; N]| Walk::<N>::new(output.shape(), from_fn(|n| &strides[n][..]));
    let (mut rows, mut expanded) = (walk(&strides), [const { None }; N]);
    if output.len() >= SHORT * SHORT && rows.clone().pop().size < SHORT {
        for n in (0..N).filter(|&n| ![1, output.len()].contains(&inputs[n].len())) {
            let copy = expanded[n].insert(Scratch::<u8>::new(output.len() * sizes[n])?);
            Region::gathering(output.shape(), 0, &strides[n]).copy_untyped(
                cpu,
                sizes[n],
                inputs[n].bytes(),
                copy,
            )?;
            strides[n] = strided::contiguous(output.shape());
        }
        rows = walk(&strides);
    }
    let (row, inputs) =
        (rows.pop(), from_fn::<&[u8], N, _>(|n| expanded[n].as_deref().unwrap_or(inputs[n].bytes())));
    let repeats = row.strides.map(|stride| stride == 0 && row.size > 1);
    let block = if repeats.contains(&true) { BLOCK.min(row.size) } else { row.size };
    cpu.threads.for_rows(output.bytes_mut()?, size, 1, |range, mut rest| {
        let mut copies = [const { None }; N];
        for n in (0..N).filter(|&n| repeats[n]) {
            copies[n] = Some(Scratch::<u8>::new(block * sizes[n])?);
        }
        let mut at = range.start % row.size;
        for starts in rows.from(range.start / row.size) {
            for (n, copies) in copies.iter_mut().enumerate() {
                copies
                    .iter_mut()
                    .for_each(|copies| fill(copies, &inputs[n][starts[n] as usize * sizes[n]..][..sizes[n]]));
            }
            while at < row.size && !rest.is_empty() {
                let len = block.min(row.size - at).min(rest.len() / size);
                let own = |n: usize| {
                    copies[n].as_deref().unwrap_or_else(|| &inputs[n][(starts[n] as usize + at) * sizes[n]..])
                };
                kernel(
                    from_fn(|n| &own(n)[..len * sizes[n]]),
                    rest.split_off_mut(..len * size).unwrap_or_default(),
                );
                at += len;
            }
            if rest.is_empty() {
                break;
            }
            at = 0;
        }
        Ok(())
    })
}

fn fill(copies: &mut [u8], element: &[u8]) {
    fn with<T: Pod>(copies: &mut [u8], element: &[u8]) {
        cast_slice_mut::<u8, T>(copies).fill(pod_read_unaligned(element));
    }
    match element.len() {
        1 => with::<u8>(copies, element),
        2 => with::<u16>(copies, element),
        4 => with::<u32>(copies, element),
        8 => with::<u64>(copies, element),
        _ => with::<[u64; 2]>(copies, element),
    }
}
