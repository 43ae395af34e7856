//! QDQ propagation: keeps 8-bit values 8-bit through the ops that only move or select them. No result changes.

use sardonyx_kernels::gemm::Grid;
use sardonyx_kernels::pointwise::UnaryFn;
use sardonyx_ops::Build;
use sardonyx_ops::elementwise::Unary;
use sardonyx_ops::movement::{Concat, Transpose};
use sardonyx_ops::quant::qdq::{DequantizeLinear, Granularity, QuantizeLinear};
use sardonyx_ops::window::WindowPool;
use smallvec::smallvec;

use super::patterns::view_source;
use crate::prelude::*;

/// How many ops a QuantizeLinear is moved past.
const MAX_DEPTH: usize = 8;

const WHOLE: Granularity = Granularity { axis: 0, block_size: None };

/// The codes and the grid of a value that is a DequantizeLinear of a whole 8-bit tensor.
pub fn dequantized(program: &Program, value: ValueId) -> Option<(ValueId, Grid)> {
    let (_, inputs) =
        program.produced_by::<DequantizeLinear>(value).filter(|_| program.dtype(value) == DType::F32)?;
    let codes = inputs.optional(0)?;
    Some((codes, grid_of(program, inputs, program.dtype(codes))?))
}

/// The floats and the grid of a value that is a QuantizeLinear of a whole tensor to 8 bits.
pub fn quantized(program: &Program, value: ValueId) -> Option<(ValueId, Grid)> {
    let (op, inputs) = program.produced_by::<QuantizeLinear>(value)?;
    let source =
        inputs.optional(0).filter(|&source| program.dtype(source) == DType::F32 && op.precision.is_none())?;
    Some((source, grid_of(program, inputs, program.dtype(value))?))
}

fn grid_of(program: &Program, inputs: &Inputs, dtype: DType) -> Option<Grid> {
    let scale = inputs.optional(1).filter(|&scale| program.dtype(scale) == DType::F32)?;
    // Within these bounds, neither a code's value nor the scale's inverse overflows.
    let scale = Some(program.fact(scale).scalar()? as f32).filter(|scale| (1e-30..1e30).contains(scale))?;
    let zero_point = inputs.optional(2).map_or(Some(0.0), |zero| program.fact(zero).scalar())? as f32;
    let least = match dtype {
        DType::U8 => 0.0,
        DType::I8 => -128.0,
        _ => return None,
    };
    Some(Grid { scale, zero_point, steps: [least - zero_point, least + 255.0 - zero_point] })
}

/// Rewrites each QuantizeLinear that is dequantised again. It becomes unsigned, as the kernels read their data, and moves
/// up to the values that were 8-bit before.
pub fn run(program: &mut Program) -> Result<()> {
    super::sweep(program, |program, node| {
        let pair = node.outputs.first().and_then(|&value| dequantized(program, value));
        let Some(((source, grid), back)) =
            pair.and_then(|(codes, back)| Some((quantized(program, codes)?, back)))
        else {
            return Ok(None);
        };
        let codes = hoisted(program, source, grid, MAX_DEPTH)?;
        let [scale, zero_point] = unsigned_parameters(program, back)?;
        let op = DequantizeLinear { granularity: WHOLE, output: None };
        Ok(Some(smallvec![program.add(op, [codes, scale, zero_point])?]))
    })
}

fn unsigned_parameters(program: &mut Program, grid: Grid) -> Result<[ValueId; 2]> {
    Ok([program.scalar(grid.scale.into(), DType::F32)?, program.scalar((-grid.steps[0]).into(), DType::U8)?])
}

/// The `u8` codes of a value on this grid.
fn hoisted(program: &mut Program, value: ValueId, grid: Grid, depth: usize) -> Result<ValueId> {
    let is_same = |&(codes, own): &(ValueId, Grid)| {
        program.dtype(codes) == DType::U8 && (own.scale, own.steps) == (grid.scale, grid.steps)
    };
    if let Some((codes, _)) = dequantized(program, value).filter(is_same) {
        return Ok(codes);
    }
    let count = moved_codes(program, value, depth);
    if let Some(mut node) = program.producer(value).filter(|_| count > 0).cloned() {
        for input in node.inputs.0.iter_mut().take(count).flatten() {
            *input = hoisted(program, *input, grid, depth - 1)?;
        }
        let codes = program.add_node(node.op, node.inputs)?[0];
        program.keep_symbols(codes, program.fact(value).shape.clone());
        return Ok(codes);
    }
    let [scale, zero_point] = unsigned_parameters(program, grid)?;
    let op = QuantizeLinear { granularity: WHOLE, output: Some(DType::U8), precision: None, saturate: true };
    program.add(op, [value, scale, zero_point])
}

/// How many of its first inputs the producer of `value` moves, if that is better done in 8 bits. Otherwise zero.
fn moved_codes(program: &Program, value: ValueId, depth: usize) -> usize {
    let Some(node) = program.producer(value).filter(|_| depth > 0) else { return 0 };
    let moves_first = node.op.is::<Transpose>()
        || node.op.downcast().is_some_and(WindowPool::takes_bytes)
        || view_source(program, value).is_some();
    let count = if node.op.is::<Concat>() { node.inputs.0.len() } else { moves_first.into() };
    let has_codes =
        |input| dequantized(program, input).is_some() || moved_codes(program, input, depth - 1) > 0;
    // The producers of a join's parts can quantise them, unless the join is needed in floats too.
    let is_only_quantized = node.op.is::<Concat>() && program.uses(value) == 1;
    if is_only_quantized || node.inputs.present().take(count).all(has_codes) { count } else { 0 }
}

/// Writes a pair that no integer layer has taken as float arithmetic, which fuses with its neighbours.
pub fn decompose(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let found = dequantized(program, value).filter(|&(codes, _)| program.uses(codes) == 1);
    let Some(((source, grid), back)) =
        found.and_then(|(codes, back)| Some((quantized(program, codes)?, back)))
    else {
        return Ok(None);
    };
    if grid.zero_point != back.zero_point || program.cpu.strict {
        return Ok(None);
    }
    let steps = program.over(source, grid.scale)?;
    let steps = program.add(Unary(UnaryFn::Clamp { low: grid.steps[0], high: grid.steps[1] }), [steps])?;
    let steps = program.add(Unary(UnaryFn::Round), [steps])?;
    program.times(steps, back.scale).map(Some)
}
