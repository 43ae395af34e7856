//! The 4-bit floats of bitsandbytes.

use crate::linear::MatMul;
use crate::movement::Transpose;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("MatMulBnb4", mat_mul_bnb4).in_domain(MICROSOFT)];

/// The values of the first eight FP4 codes, in twelfths. The other eight are their negatives.
const FP4_TWELFTHS: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// The values of the NF4 codes, which are quantiles of the normal distribution (Dettmers et al., "QLoRA", 2023).
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// Inputs: the data, the 4-bit codes of an `N` by `K` weight matrix, and each block's `absmax`.
fn mat_mul_bnb4(node: &mut NodeReader) -> Result<Lowering> {
    // `training_mode` only tells ONNX Runtime's GPU kernel what to keep for a gradient.
    node.int("training_mode")?;
    let values = match node.required("quant_type", NodeReader::int)? {
        0 => std::array::from_fn(|code| FP4_TWELFTHS[code % 8] / if code < 8 { 12.0 } else { -12.0 }),
        1 => NF4,
        other => bail!(Invalid, "its quant_type is {other}, but must be 0 for FP4 or 1 for NF4"),
    };
    let [depth, columns, block] = super::read_sizes(node)?;
    let weights = DecodeBnb4 { values, shape: [columns, depth], block };
    let transposes = node.flag("transB", true)?;
    lowering_in_f32(move |to, inputs| {
        let (x, scales) = (inputs.get(0)?, inputs.get(2)?);
        let mut weights = to.add(weights, [inputs.get(1)?, scales])?;
        if transposes {
            weights = to.add(Transpose::LastTwo, [weights])?;
        }
        to.add(MatMul, [x, weights])
    })
}

/// Dequantises the weights. Blocks may span rows, and the high nibble of a byte comes first.
#[derive(Clone, Debug, PartialEq)]
struct DecodeBnb4 {
    values: [f32; 16],
    shape: [usize; 2],
    block: usize,
}

impl Op for DecodeBnb4 {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        let len = self.shape[0] * self.shape[1];
        for (input, name, wanted) in
            [(0, "bytes of weights", len.div_ceil(2)), (1, "scales", len.div_ceil(self.block))]
        {
            let count = cx.fact(input)?.count().unwrap_or(wanted);
            ensure!(count == wanted, "it has {count} {name}, but needs {wanted}");
        }
        cx.set_shape(0, dims_of(&self.shape))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (codes, scales, mut output) =
            (cx.input(0)?.bytes(), cx.input(1)?.as_slice::<f32>()?, cx.allocate(0)?);
        cx.cpu.threads.for_rows(output.as_mut_slice::<f32>()?, 1, 2, |range, output| {
            for (at, weight) in range.zip(output) {
                *weight = self.values[usize::from(super::code(codes, 4, at ^ 1))] * scales[at / self.block];
            }
            Ok(())
        })?;
        cx.set(0, output)
    }
}
