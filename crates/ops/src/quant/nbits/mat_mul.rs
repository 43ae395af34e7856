use std::borrow::Cow;

use sardonyx_kernels::Cpu;
use sardonyx_kernels::gemm::{Blocks, Epilogue, PackedNBits};
use smallvec::smallvec;

use super::code;
use crate::linear::{Layer, Weights, multiplications, product_shape};
use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[operator::<MatMulNBits>("MatMulNBits").in_domain(MICROSOFT)];

/// Inputs: the data, the weights' codes and scales, and optionally zero points, `g_idx` and a bias.
pub struct MatMulNBits(Multiply);

impl Read for MatMulNBits {
    fn read(node: &mut NodeReader) -> Result<Self> {
        // `accuracy_level` permits a less exact product but does not require one, so it is ignored.
        node.int("accuracy_level")?;
        if node.flag("weight_prepacked", false)? {
            bail!(Unsupported, "its weights are laid out for a GPU");
        }
        let [depth, columns, block] = super::read_sizes(node)?;
        match node.int("bits")?.unwrap_or(4) {
            bits @ (2 | 4 | 8) => Ok(Self(Multiply { depth, columns, block, bits: bits as usize })),
            bits => bail!(Unsupported, "its weights have {bits} bits, and only 2, 4 and 8 are supported"),
        }
    }
}

impl Lower for MatMulNBits {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let operands = (0..5).map(|input| inputs.optional(input).map(|input| to.widen(input)).transpose());
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let mut product = to.add(self.0, operands)?;
        if let Some(bias) = inputs.optional(5) {
            let bias = to.widen(bias)?;
            product = to.add(Require::OnePerChannel("its bias"), [product, bias])?;
            product = to.plus(product, bias)?;
        }
        Ok(smallvec![to.cast(product, to.dtype(inputs.get(0)?))?])
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Multiply {
    depth: usize,
    columns: usize,
    block: usize,
    bits: usize,
}

impl Multiply {
    /// `None` for weights that are empty, which stand for zeros.
    fn pack(&self, cpu: Cpu, input: impl Fn(usize) -> Result<Option<Tensor>>) -> Result<Option<PackedNBits>> {
        let Self { depth, columns, block, bits } = *self;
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
}

impl Op for Multiply {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, product_shape(cx.shape(0)?, &dims_of(&[self.depth, self.columns]))?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        match self.pack(cx.cpu, |input| Ok(cx.optional(input).cloned()))? {
            Some(packed) => packed.apply(cx, Epilogue::default(), &mut output)?,
            None => output.as_mut_slice::<f32>()?.fill(0.0),
        }
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        "MatMulNBits".into()
    }

    fn prepack(&self, cx: &Infer, cpu: Cpu) -> Result<Option<Replacement>> {
        if (1..cx.input_count()).any(|input| cx.has(input) && !cx.is_constant(input)) {
            return Ok(None);
        }
        let packed = self.pack(cpu, |input| cx.has(input).then(|| cx.constant(input)).transpose())?;
        Ok(packed.and_then(|packed| Replacement::new(Layer::new(packed, DType::F32), [Operand::Input(0)])))
    }
}

impl Weights for PackedNBits {
    fn name(&self) -> &'static str {
        "DenseBlocks"
    }

    fn output_shape(&self, cx: &Infer) -> Result<Dims> {
        product_shape(cx.shape(0)?, &dims_of(&[self.rows(), self.columns()]))
    }

    fn apply(&self, cx: &Run, epilogue: Epilogue, output: &mut Tensor) -> Result<()> {
        self.multiply(cx.cpu, cx.input(0)?.as_slice()?, epilogue, output.as_mut_slice()?)
    }

    fn multiplications(&self, cx: &Run) -> Result<usize> {
        multiplications(cx)
    }

    fn bytes(&self) -> usize {
        self.size_in_bytes()
    }
}
