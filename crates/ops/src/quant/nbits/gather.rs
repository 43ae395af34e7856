use sardonyx_tensor::Shape;

use super::code;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[operator::<GatherBlockQuantized>("GatherBlockQuantized").in_domain(MICROSOFT)];

/// Gathers from a block-quantised table. Inputs: the table, the indices, the scales and
/// optionally the zero points. An index that is out of range gives zeros.
#[derive(Clone, Debug, PartialEq)]
pub struct GatherBlockQuantized {
    gather_axis: i64,
    quantize_axis: i64,
    /// The block size. Zero makes the whole axis one block.
    block: usize,
    /// The bits per code in a uint8 table, which packs codes along its last axis.
    bits: usize,
    /// The prepacked table, which replaces the first input.
    table: Option<Shared<Table>>,
}

/// A table's codes, densely packed.
struct Table {
    bytes: Tensor,
    bits: usize,
    /// The type and shape of the input that the table was packed from.
    dtype: DType,
    shape: Shape,
}

impl Read for GatherBlockQuantized {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (block, bits) = (node.int("block_size")?.unwrap_or(128), node.int("bits")?.unwrap_or(4));
        ensure!(
            block >= 0 && matches!(bits, 2 | 4 | 8),
            "it cannot have blocks of {block} codes of {bits} bits"
        );
        let (gather_axis, quantize_axis) =
            (node.int("gather_axis")?.unwrap_or(0), node.int("quantize_axis")?.unwrap_or(1));
        Ok(Self { gather_axis, quantize_axis, block: block as usize, bits: bits as usize, table: None })
    }
}

impl GatherBlockQuantized {
    fn codes_per_element(&self, dtype: DType) -> usize {
        if dtype == DType::U8 { 8 / self.bits } else { 1 }
    }

    /// A table's shape, counted in codes instead of stored elements.
    fn unpacked(&self, dtype: DType, shape: &[Dim]) -> Dims {
        let mut shape = Dims::from(shape);
        shape.last_mut().into_iter().for_each(|last| *last = &*last * self.codes_per_element(dtype) as i64);
        shape
    }

    fn as_table(&self, data: &Tensor) -> Table {
        Table {
            bytes: data.clone(),
            bits: 8 / self.codes_per_element(data.dtype()),
            dtype: data.dtype(),
            shape: data.shape().into(),
        }
    }
}

/// A lookup table from each byte to its value as `dtype`.
fn meanings(dtype: DType) -> Result<Tensor> {
    Tensor::from_bytes(dtype, &[256], &std::array::from_fn::<u8, 256, _>(|code| code as u8))?.cast(DType::F32)
}

impl Op for GatherBlockQuantized {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, cx.dtype(2)?);
        let (dtype, stored) = match &self.table {
            Some(table) => (table.dtype, dims_of(&table.shape)),
            None => (cx.dtype(0)?, cx.shape(0)?.into()),
        };
        let shape = self.unpacked(dtype, &stored);
        let (gathered, quantized) =
            (resolve_axis(self.gather_axis, shape.len())?, resolve_axis(self.quantize_axis, shape.len())?);
        cx.set_shape(0, [&shape[..gathered], cx.shape(1)?, &shape[gathered + 1..]].concat())?;

        let (mut blocks, scales) = (shape.clone(), cx.shape(2)?);
        blocks[quantized] =
            if self.block == 0 { Dim::ONE } else { shape[quantized].div_ceil(self.block as i64) };
        let shared = scales
            .iter()
            .zip(&blocks)
            .enumerate()
            .map(|(axis, (own, all))| if *own == Dim::ONE && axis != quantized { all } else { own });
        let fits = scales.len() == blocks.len() && may_be_equal(&shared.cloned().collect::<Dims>(), &blocks);
        ensure!(
            fits || scales.iter().any(|size| size.known().is_none()),
            "its scales have the shape {}, but need {}",
            ShowDims(scales),
            ShowDims(&blocks)
        );
        if cx.has(3) {
            let mut packed = Dims::from(scales);
            packed
                .last_mut()
                .into_iter()
                .for_each(|last| *last = last.div_ceil(self.codes_per_element(dtype) as i64));
            check_shape(cx.shape(3)?, &packed, "zero_points")?;
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let table = self
            .table
            .clone()
            .map_or_else(|| cx.input(0).map(|data| Shared::new(self.as_table(data))), Ok)?;
        let shape: Shape =
            self.unpacked(table.dtype, &dims_of(&table.shape)).iter().filter_map(Dim::size).collect();
        let (gathered, quantized) =
            (resolve_axis(self.gather_axis, shape.len())?, resolve_axis(self.quantize_axis, shape.len())?);
        let ([_, size, inner], indices, scales) = (around_axis(&shape, gathered), cx.ints(1)?, cx.input(2)?);
        let (meanings, zero_points) =
            (meanings(table.dtype)?, cx.optional(3).map(|given| self.as_table(given)));
        let (meanings, factors, codes) =
            (meanings.as_slice::<f32>()?, scales.as_slice::<f32>()?, table.bytes.bytes());
        let usual_zero = if table.dtype == DType::U8 { (1 << (self.bits - 1)) as f32 } else { 0.0 };

        // Two sets of strides: to a code's scale, ignoring the quantised axis, and to its index along that axis.
        let (mut to_block, mut to_place) =
            (strided::broadcast(scales.shape(), shape.len()), strided::Strides::from_elem(0, shape.len()));
        let block_stride = std::mem::take(&mut to_block[quantized]) as usize;
        to_place[quantized] = 1;
        let (walk, row_len) = (Walk::new(&shape, [&to_block, &to_place]), scales.shape()[shape.len() - 1]);
        let zero_at = |block: usize| {
            zero_points.as_ref().map_or(usual_zero, |zeros| {
                let row = &zeros.bytes.bytes()[block / row_len * zeros.shape[shape.len() - 1]..];
                meanings[usize::from(code(row, zeros.bits, block % row_len))]
            })
        };
        let mut output = cx.allocate(0)?;
        cx.cpu.threads.for_rows(output.as_mut_slice::<f32>()?, inner, 8 * inner, |rows, output| {
            for (row, output) in rows.zip(output.chunks_exact_mut(inner)) {
                let index = indices[row % indices.len()];
                let Some(index) = usize::try_from(if index < 0 { index + size as i64 } else { index })
                    .ok()
                    .filter(|&index| index < size)
                else {
                    output.fill(0.0);
                    continue;
                };
                let first = (row / indices.len() * size + index) * inner;
                for ((at, element), [others, place]) in (first..).zip(output).zip(walk.from(first)) {
                    let block = others as usize
                        + (place as usize).checked_div(self.block).unwrap_or(0) * block_stride;
                    *element = (meanings[usize::from(code(codes, table.bits, at))] - zero_at(block))
                        * factors[block];
                }
            }
            Ok(())
        })?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        if input == 1 { BatchAxis::gathered(self.gather_axis, cx, 1, axis) } else { Ok(BatchAxis::Unknown) }
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    /// Packs two 4-bit codes per byte. A `Tensor` spends a byte on each, which a large table cannot afford.
    fn prepack(&self, cx: &Infer, _: Cpu) -> Result<Option<Replacement>> {
        if !cx.is_constant(0) || cx.dtype(0)?.bits() != 4 {
            return Ok(None);
        }
        let data = cx.constant(0)?;
        let pairs =
            data.bytes().chunks(2).map(|pair| pair.iter().rev().fold(0, |byte, code| byte << 4 | code));
        let table =
            Table { bytes: Tensor::vector(pairs.collect::<Vec<u8>>()), bits: 4, ..self.as_table(&data) };
        let op = Self { table: Some(Shared::new(table)), ..self.clone() };
        Ok(Replacement::new(op, [Operand::Absent].into_iter().chain((1..4).map(Operand::Input))))
    }
}
