//! GGML's formats with one code per element, such as Q4_0 and Q4_K. Each function gives element `at` of a block.

use super::fields::Block;

const NONLINEAR_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The FP4 (E2M1) values, doubled to make them integers. The scales are halved to match.
const FLOAT_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

pub fn q1_0(block: Block, at: usize) -> f32 {
    if block.bits(2, at, 1) == 1 { block.half(0) } else { -block.half(0) }
}

pub fn q2_0(block: Block, at: usize) -> f32 {
    block.half(0) * (block.bits(2, 2 * at, 2) - 1) as f32
}

pub fn q4_0(block: Block, at: usize) -> f32 {
    block.half(0) * (block.layered(2, 4, 16, at) - 8) as f32
}

pub fn q4_1(block: Block, at: usize) -> f32 {
    block.half(0) * block.layered(4, 4, 16, at) as f32 + block.half(2)
}

pub fn q5_0(block: Block, at: usize) -> f32 {
    block.half(0) * (16 * block.bits(2, at, 1) + block.layered(6, 4, 16, at) - 16) as f32
}

pub fn q5_1(block: Block, at: usize) -> f32 {
    block.half(0) * (16 * block.bits(4, at, 1) + block.layered(8, 4, 16, at)) as f32 + block.half(2)
}

pub fn q8_0(block: Block, at: usize) -> f32 {
    block.half(0) * block.signed(2 + at)
}

pub fn q8_1(block: Block, at: usize) -> f32 {
    block.half(0) * block.signed(4 + at)
}

pub fn q2_k(block: Block, at: usize) -> f32 {
    let [scale, offset] = [0, 4].map(|first| block.bits(at / 16, first, 4) as f32);
    block.half(80) * scale * block.layered(16, 2, 32, at) as f32 - block.half(82) * offset
}

pub fn q3_k(block: Block, at: usize) -> f32 {
    let scale = 16 * block.layered(104, 2, 4, at / 16) + block.layered(96, 4, 8, at / 16) - 32;
    block.half(108)
        * scale as f32
        * (4 * block.layered(0, 1, 32, at) + block.layered(32, 2, 32, at) - 4) as f32
}

/// Applies the 6-bit scale and offset that each 32 elements have.
fn rescale_run(block: Block, at: usize, code: i32) -> f32 {
    let [scale, offset] = [0, 4].map(|kind| match at / 32 {
        run @ ..4 => block.bits(4 + kind + run, 0, 6),
        run => 16 * block.bits(kind + run, 6, 2) + block.bits(8 + run, kind, 4),
    });
    block.half(0) * scale as f32 * code as f32 - block.half(2) * offset as f32
}

pub fn q4_k(block: Block, at: usize) -> f32 {
    rescale_run(block, at, block.layered(16, 4, 32, at))
}

pub fn q5_k(block: Block, at: usize) -> f32 {
    rescale_run(block, at, 16 * block.layered(16, 1, 32, at) + block.layered(48, 4, 32, at))
}

pub fn q6_k(block: Block, at: usize) -> f32 {
    let code = 16 * block.layered(128, 2, 32, at) + block.layered(0, 4, 64, at) - 32;
    block.half(208) * block.signed(192 + at / 16) * code as f32
}

pub fn q8_k(block: Block, at: usize) -> f32 {
    f32::from_le_bytes(std::array::from_fn(|byte| block.0[byte])) * block.signed(4 + at)
}

/// TQ1_0 stores each byte as a fixed-point fraction whose ternary digits are the codes.
pub fn tq1_0(block: Block, at: usize) -> f32 {
    let (start, run, at) = match at {
        ..160 => (0, 32, at),
        160..240 => (32, 16, at - 160),
        _ => (48, 4, at - 240),
    };
    let fraction = block.byte(start + at % run) * 3i32.pow((at / run) as u32) % 256;
    block.half(52) * (fraction * 3 / 256 - 1) as f32
}

pub fn tq2_0(block: Block, at: usize) -> f32 {
    block.half(64) * (block.layered(0, 2, 32, at) - 1) as f32
}

pub fn iq4_nl(block: Block, at: usize) -> f32 {
    block.half(0) * f32::from(NONLINEAR_LEVELS[block.layered(2, 4, 16, at) as usize])
}

pub fn iq4_xs(block: Block, at: usize) -> f32 {
    let scale = 16 * block.bits(2, at / 32 * 2, 2) + block.bits(4, at / 32 * 4, 4) - 32;
    block.half(0) * scale as f32 * f32::from(NONLINEAR_LEVELS[block.layered(8, 4, 16, at) as usize])
}

pub fn mxfp4(block: Block, at: usize) -> f32 {
    libm::ldexpf(FLOAT_LEVELS[block.layered(1, 4, 16, at) as usize].into(), block.byte(0) - 128)
}

/// The scales are unsigned 8-bit floats, of which NaN counts as zero.
pub fn nvfp4(block: Block, at: usize) -> f32 {
    let scale = match (block.bits(at / 16, 3, 4), block.bits(at / 16, 0, 3)) {
        _ if block.byte(at / 16) == 127 => 0.0,
        (0, fraction) => libm::ldexpf(fraction as f32, -10),
        (exponent, fraction) => libm::ldexpf((8 + fraction) as f32, exponent - 11),
    };
    scale * f32::from(FLOAT_LEVELS[block.layered(4, 4, 8, at) as usize])
}
