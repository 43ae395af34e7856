//! The packed float weights of a MatMul, which an embedding that is tied to them reads too.

use sardonyx_kernels::gemm::{self, Matrix, PackedHalf, PackedMatrix};

use super::Layer;
use crate::indexing::resolve_tuples;
use crate::prelude::*;

/// Weights are prepacked in 16 bits only for a memory-bound GEMM: small ones stay in cache, and many rows hide loads.
const MIN_NARROWED: usize = 32 << 10;
const MANY_ROWS: usize = 64;

enum Packed {
    Whole(PackedMatrix),
    Narrow(PackedHalf),
}

/// As an op, it takes indices and gives those columns: it is a Gather from the transposed matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct DenseWeights {
    packed: Shared<Packed>,
    shape: [usize; 2],
}

impl DenseWeights {
    /// Packs the second input of a MatMul, if that is a constant matrix of `f32`.
    pub fn of(cx: &Infer, cpu: Cpu) -> Result<Option<Self>> {
        if !cx.is_constant(1) || cx.dtype(1)? != DType::F32 || cx.rank(1)? != 2 {
            return Ok(None);
        }
        let right = cx.constant(1)?;
        let shape @ [depth, columns] = [right.shape()[0], right.shape()[1]];
        let right = Matrix::row_major(right.as_slice()?, depth, columns);
        let has_many_rows =
            cx.shape(0).is_ok_and(|left| left.iter().rev().skip(1).any(|size| size.size() > Some(MANY_ROWS)));
        let may_narrow = !has_many_rows && right.elements.len() >= MIN_NARROWED;
        let packed = match may_narrow.then(|| PackedHalf::new(cpu, right)).transpose()?.flatten() {
            Some(narrow) => Packed::Narrow(narrow),
            None => Packed::Whole(PackedMatrix::new(cpu, right)?),
        };
        Ok(Some(Self { packed: Shared::new(packed), shape }))
    }

    pub fn layer(&self) -> Layer {
        let (packed, (name, bytes)) = (
            self.packed.clone(),
            match &*self.packed {
                Packed::Whole(whole) => ("Dense", whole.size_in_bytes()),
                Packed::Narrow(narrow) => ("DenseNarrow", narrow.size_in_bytes()),
            },
        );
        Layer::dense(name, self.shape, bytes, move |cx, epilogue, output| {
            let (left, output) = (cx.input(0)?.as_slice()?, output.as_mut_slice()?);
            match &*packed {
                Packed::Whole(whole) => gemm::multiply_packed(cx.cpu, left, whole, epilogue, output),
                Packed::Narrow(narrow) => narrow.multiply(cx.cpu, left, epilogue, output),
            }
        })
    }
}

impl Op for DenseWeights {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        cx.set_shape(0, cx.shape(0)?.iter().cloned().chain([self.shape[0].into()]).collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (indices, mut output, [depth, columns]) = (cx.input(0)?, cx.allocate(0)?, self.shape);
        let places = resolve_tuples(indices, indices.len(), &[columns])?;
        cx.cpu.threads.for_rows(output.as_mut_slice()?, depth, 8 * depth, |rows, output| {
            for (&column, values) in places[rows].iter().zip(output.chunks_exact_mut(depth)) {
                match &*self.packed {
                    Packed::Whole(whole) => whole.column(column, values),
                    Packed::Narrow(narrow) => narrow.column(column, values),
                }
            }
            Ok(())
        })?;
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        "GatherTied".into()
    }
}
