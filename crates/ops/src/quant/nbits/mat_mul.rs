use sardonyx_kernels::gemm::{Blocks, Epilogue, PackedNBits};

use super::code;
use crate::linear::{Layer, product_shape};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("MatMulNBits", mat_mul_n_bits).in_domain(MICROSOFT)];

/// Inputs: the data, the weights' codes and scales, and optionally zero points, `g_idx` and a bias.
fn mat_mul_n_bits(node: &mut NodeReader) -> Result<Lowering> {
    // Levels 2 and 3 allow 16-bit floats, which would be no faster.
    let rounds_data = node.int("accuracy_level")? == Some(4);
    if node.flag("weight_prepacked", false)? {
        bail!(Unsupported, "its weights are laid out for a GPU");
    }
    let [depth, columns, block] = super::read_sizes(node)?;
    let bits = match node.int("bits")?.unwrap_or(4) {
        bits @ (2 | 4 | 8) => bits as usize,
        bits => bail!(Unsupported, "its weights have {bits} bits, and only 2, 4 and 8 are supported"),
    };
    let op = MatMulNBits { depth, columns, block, bits, rounds_data };
    lowering_in_f32(move |to, inputs| {
        let product = to.add(op, (0..5).map(|input| inputs.optional(input)))?;
        to.add_bias(product, inputs.optional(5), Require::OnePerChannel("its bias"))
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct MatMulNBits {
    depth: usize,
    columns: usize,
    block: usize,
    bits: usize,
    /// Whether the data may be rounded to 8 bits.
    rounds_data: bool,
}

impl MatMulNBits {
    /// `None` for weights that are empty, which stand for zeros.
    fn pack(&self, cpu: Cpu, input: impl Fn(usize) -> Result<Option<Tensor>>) -> Result<Option<PackedNBits>> {
        let Self { depth, columns, block, bits, .. } = *self;
        let (Some(codes), Some(scales)) = (input(1)?.filter(|codes| !codes.is_empty()), input(2)?) else {
            return Ok(None);
        };
        let (zero_points, groups, blocks) = (input(3)?, input(4)?, depth.div_ceil(block));
        let expect = |name: &str, tensor: &Tensor, each: usize| {
            let len = tensor.len();
            ensure!(
                len == columns * each,
                "it has {len} {name}, but needs {each} for each of {columns} columns"
            );
            Ok(())
        };
        expect("bytes of weights", &codes, blocks * block * bits / 8)?;
        expect("scales", &scales, blocks)?;
        let zero_points: Option<Cow<[f32]>> = match &zero_points {
            Some(packed) if packed.dtype() == DType::U8 => {
                let stride = (blocks * bits).div_ceil(8);
                expect("bytes of zero points", packed, stride)?;
                let column = |bytes| (0..blocks).map(move |block| f32::from(code(bytes, bits, block)));
                Some(packed.bytes().chunks(stride).flat_map(column).collect())
            }
            Some(floats) => {
                Some(expect("zero points", floats, blocks).and_then(|()| floats.as_slice())?.into())
            }
            None => None,
        };
        let row_blocks: Vec<u32> = match &groups {
            Some(groups) => groups.bits::<u32>()?.iter().copied().take(depth).collect(),
            None => (0..depth).map(|row| (row / block) as u32).collect(),
        };
        let fits = row_blocks.len() == depth && row_blocks.iter().all(|&group| (group as usize) < blocks);
        ensure!(fits, "its g_idx must put each of {depth} rows into one of {blocks} blocks");
        let source = Blocks {
            bits,
            columns,
            row_blocks,
            codes: codes.bytes(),
            scales: scales.as_slice()?,
            zero_points: zero_points.as_deref(),
        };
        PackedNBits::new(cpu.isa, source).map(Some)
    }

    fn multiply(self, cx: &Run, packed: &PackedNBits, epilogue: Epilogue, output: &mut Tensor) -> Result<()> {
        let multiply = if self.rounds_data { PackedNBits::multiply_in_8_bits } else { PackedNBits::multiply };
        multiply(packed, cx.cpu, cx.input(0)?.as_slice()?, epilogue, output.as_mut_slice()?)
    }
}

impl Op for MatMulNBits {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, product_shape(cx.shape(0)?, &dims_of(&[self.depth, self.columns]))?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        match self.pack(cx.cpu, |input| Ok(cx.optional(input).cloned()))? {
            Some(packed) => self.multiply(cx, &packed, Epilogue::default(), &mut output)?,
            None => output.as_mut_slice::<f32>()?.fill(0.0),
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(input == 0 && axis + 1 < cx.rank(0)?, axis)
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        if (1..cx.input_count()).any(|input| cx.has(input) && !cx.is_constant(input)) {
            return Ok(None);
        }
        let packed = self.pack(cpu, |input| cx.has(input).then(|| cx.constant(input)).transpose())?;
        let Some(packed) = packed else { return Ok(None) };
        let (op, shape, bytes) = (*self, [self.depth, self.columns], packed.size_in_bytes());
        let layer = Layer::dense("DenseBlocks", shape, bytes, move |cx, epilogue, output| {
            op.multiply(cx, &packed, epilogue, output)
        });
        Ok(Replacement::new(layer, [Operand::Input(0)]))
    }
}
