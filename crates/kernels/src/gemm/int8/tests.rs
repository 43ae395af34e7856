use super::microkernel::Dot;
use super::*;
use crate::pointwise::UnaryFn;
use crate::testing::noise;

const SIZES: [[usize; 3]; 8] = [
    [1, 1, 1],
    [3, 0, 5],
    [1, 77, 130],
    [7, 9, 17],
    [13, 64, 33],
    [50, 27, 70],
    [5, 1601, 19],
    [301, 130, 9],
];

/// Many of them are at the ends of their range.
fn bytes(len: usize) -> Vec<u8> {
    noise(len, 9).iter().map(|x| (x * 200.0 + 128.0) as u8).collect()
}

fn exact_sums(left: Bytes, right: Bytes) -> Vec<i32> {
    let centered = |side: Bytes, bits, line| {
        i32::from(side.as_signed(bits)) - i32::from(side.as_signed(side.zero_point(line)))
    };
    let Matrix { rows: depth, columns, .. } = right.matrix;
    let sum = |row, column| {
        (0..depth)
            .map(|k| {
                centered(left, left.matrix.at(row, k), row)
                    * centered(right, right.matrix.at(k, column), column)
            })
            .sum()
    };
    (0..left.matrix.rows * columns).map(|at| sum(at / columns, at % columns)).collect()
}

#[test]
fn sums_are_exact_at_their_extremes() {
    // Weights centred on zero: of any size, and at and just over the limit of each use of `pmaddubsw`.
    let limits = [None, Some(127), Some(65), Some(64), Some(33), Some(32), None];
    let cases = SIZES.into_iter().flat_map(|size| limits.map(|most| (size, most)));
    for (case, ([rows, depth, columns], most)) in cases.enumerate() {
        let (a, mut b, a_zeros, mut b_zeros) =
            (bytes(rows * depth), bytes(depth * columns), bytes(rows), bytes(columns));
        if let Some(most) = most {
            let middle: u8 = if case % 3 == 0 { 0 } else { 128 };
            b.iter_mut()
                .for_each(|bits| *bits = middle.wrapping_add_signed(bits.cast_signed().clamp(-most, most)));
            b_zeros.fill(middle);
        }
        let zero_points = if case % 4 == 1 { &a_zeros } else { &a_zeros[..1] };
        let left = Bytes { matrix: Matrix::row_major(&a, rows, depth), signed: case % 2 == 0, zero_points };
        let right = Bytes {
            matrix: Matrix::row_major(&b, depth, columns),
            signed: case % 3 == 0,
            zero_points: &b_zeros,
        };
        let expected = exact_sums(left, right);
        for cpu in Cpu::all_variants() {
            let (packed, mut got) = (PackedInt8::new(cpu.isa, right).unwrap(), vec![-1; expected.len()]);
            gemm_int8(cpu, left, &packed, Requantization::default(), Sums::Exact(&mut got)).unwrap();
            assert_eq!(got, expected, "{:?}", (rows, depth, columns, most, cpu));
        }
    }
}

#[test]
fn a_few_large_weights_keep_the_fast_dot_products_exact() {
    let [rows, depth, columns] = [7, 1700, 19];
    let a: Vec<u8> = bytes(rows * depth).iter().map(|&code| code.max(250)).collect();
    let left = Bytes { matrix: Matrix::row_major(&a, rows, depth), signed: false, zero_points: &[] };
    for (usual, period, dot) in [(32, 997, Dot::U8S8Twice), (64, 997, Dot::U8S8), (64, 7, Dot::S16S16)] {
        let weight = |(at, bits): (usize, &u8)| match at % period {
            0 => [127, -128][at % 2],
            _ => bits.cast_signed().clamp(-usual, usual),
        };
        let b: Vec<i8> = bytes(depth * columns)
            .iter()
            .map(|bits| bits ^ 0x80)
            .collect::<Vec<_>>()
            .iter()
            .enumerate()
            .map(weight)
            .collect();
        let matrix = Matrix::row_major(bytemuck::cast_slice(&b), depth, columns);
        let right = Bytes { matrix, signed: true, zero_points: &[] };
        for cpu in Cpu::all_variants() {
            let (packed, mut got) = (PackedInt8::new(cpu.isa, right).unwrap(), vec![-1; rows * columns]);
            gemm_int8(cpu, left, &packed, Requantization::default(), Sums::Exact(&mut got)).unwrap();
            assert_eq!(got, exact_sums(left, right), "{usual} on {cpu:?}");
            if cpu.isa.name().starts_with("avx") && cpu.isa.byte_dot().is_none() {
                assert_eq!(packed.dot, dot);
            }
        }
    }
}

#[test]
fn every_choice_of_stages_matches_the_scalar_arithmetic() {
    let [rows, depth, columns] = [3, 6, 117];
    let (a, b, codes) = (bytes(rows * depth), bytes(depth * columns), bytes(rows * columns));
    let left = Bytes { matrix: Matrix::row_major(&a, rows, depth), signed: false, zero_points: &[99] };
    let right = Bytes { matrix: Matrix::row_major(&b, depth, columns), signed: true, zero_points: &[] };
    // Powers of two and small whole numbers keep every step exact, and give many ties.
    let whole: Vec<f32> = noise(rows * columns, 1).iter().map(|x| (x * 40.0).round()).collect();
    let sum_bias: Vec<i32> = whole.iter().map(|&x| x as i32 * 9).collect();
    let scale: Vec<f32> = (0..columns).map(|at| 0.5f32.powi(7 + at as i32 % 3)).collect();
    let late_scale: Vec<f32> = (0..columns).map(|at| [2.0, -0.5][at % 2]).collect();
    let grid = |scale, zero_point: f32, least: f32| Grid {
        scale,
        zero_point,
        steps: [least - zero_point, least + 255.0 - zero_point],
    };
    let steps = |grid: Grid, x: f32| (x / grid.scale).round_ties_even().clamp(grid.steps[0], grid.steps[1]);
    let sums = exact_sums(left, right);
    for choice in 0..32 * 27 {
        let has = |bit: usize| choice >> bit & 1 == 1;
        let stages = Requantization {
            sum_bias: has(0).then_some(&sum_bias),
            scale: Some(&scale),
            bias: has(1).then_some(&whole),
            rounding: has(2).then_some(grid(2.0, 131.0, 0.0)),
            rounded_scale: (has(2) && has(4)).then_some(&late_scale),
            late_bias: has(3).then_some(&whole[5..]),
            residual: [
                None,
                Some(Residual::Floats(&whole)),
                Some(Residual::Codes(grid(0.5, 7.0, 0.0), &codes)),
            ][choice / 32 % 3],
            activation: [None, Some(UnaryFn::Clamp { low: -3.0, high: 60.5 }), Some(UnaryFn::Abs)]
                [choice / 96 % 3],
            late_scale: has(4).then_some(&late_scale),
        };
        let output = [None, Some(grid(1.0, 37.0, 0.0)), Some(grid(2.0, -5.0, -128.0))][choice / 288];
        let expect = |(at, sum): (usize, &i32)| {
            let term = |values: Option<&[f32]>, identity| values.map_or(identity, |all| all[at % columns]);
            let x = (sum + stages.sum_bias.map_or(0, |all| all[at % columns])) as f32 * scale[at % columns]
                + term(stages.bias, 0.0);
            let x = stages
                .rounding
                .map_or(x, |grid| steps(grid, x) * grid.scale * term(stages.rounded_scale, 1.0))
                + term(stages.late_bias, 0.0);
            let x = x + [0.0, whole[at], (f32::from(codes[at]) - 7.0) * 0.5][choice / 32 % 3];
            let x = [x, x.clamp(-3.0, 60.5), x.abs()][choice / 96 % 3] * term(stages.late_scale, 1.0);
            output.map_or(x, |grid| (steps(grid, x) + grid.zero_point).rem_euclid(256.0))
        };
        let expected: Vec<f32> = sums.iter().enumerate().map(expect).collect();
        for cpu in Cpu::all_variants() {
            let (mut floats, mut codes) = (vec![f32::NAN; sums.len()], vec![0; sums.len()]);
            let target = output.map_or(Sums::Floats(&mut floats), |grid| Sums::Codes(grid, &mut codes));
            gemm_int8(cpu, left, &PackedInt8::new(cpu.isa, right).unwrap(), stages, target).unwrap();
            let got = output.map_or(floats, |_| codes.into_iter().map(f32::from).collect());
            assert_eq!(got, expected, "{choice} on {cpu:?}");
        }
    }
}
