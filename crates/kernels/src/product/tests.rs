use super::*;
use crate::pointwise::Unary;
use crate::testing::{assert_close, noise};

/// Rows, depth and columns around the edges of tiles, passes and blocks.
fn sizes() -> impl Iterator<Item = [usize; 3]> {
    let tiles = (1..=7).flat_map(|rows| [1, 7, 8, 17, 40, 63, 64, 65].map(|columns| [rows, 5, columns]));
    tiles.chain([[3, 0, 5], [1, 800, 300], [13, 385, 70], [200, 33, 9], [49, 1001, 130], [400, 16, 129]])
}

#[test]
fn floats_match_a_plain_product() {
    for (case, [rows, depth, columns]) in sizes().enumerate() {
        let [a, b, scale, bias, residual] =
            [rows * depth, depth * columns, columns, columns + 1, rows * columns + 2]
                .map(|len| noise(len, len as u64));
        let right = match case % 2 {
            0 => Matrix::row_major(&b, depth, columns),
            _ => Matrix::row_major(&b, columns, depth).transposed(),
        };
        let activation = [Unary::RELU, Unary::Tanh, Unary::Neg][case % 3];
        let epilogue = Epilogue {
            scale: Some(&scale),
            bias: Some(&bias),
            residual: Some(&residual),
            activation: Some(activation),
        };
        let element = |at: usize| {
            let (row, column) = (at / columns, at % columns);
            let term = |k: usize| {
                f64::from(a[row * depth + k]) * f64::from(b[k * right.strides[0] + column * right.strides[1]])
            };
            let sum: f64 = (0..depth).map(term).sum();
            activation
                .exact(sum * f64::from(scale[column]) + f64::from(bias[column]) + f64::from(residual[at]))
        };
        let expected: Vec<f64> = (0..rows * columns).map(element).collect();
        for cpu in Cpu::all_variants() {
            let [mut once, mut packed] = [0, 1].map(|_| vec![f32::NAN; rows * columns]);
            multiply(cpu, &a, right, epilogue, &mut once).unwrap();
            assert_close(
                &once,
                &expected,
                5e-6,
                1.0 + (depth as f64).sqrt() / 3.0,
                (rows, depth, columns, cpu),
            );
            multiply_packed(cpu.serial(), &a, &PackedMatrix::new(cpu, right).unwrap(), epilogue, &mut packed)
                .unwrap();
            assert_eq!(once, packed, "threads changed the bits");
        }
    }
}

#[test]
fn bytes_are_exact_at_their_extremes() {
    let bytes = |len: usize| -> Vec<u8> { noise(len, 9).iter().map(|x| (x * 200.0 + 128.0) as u8).collect() };
    for (case, [rows, depth, columns]) in sizes().enumerate() {
        let (a, b, a_zeros, b_zeros) =
            (bytes(rows * depth), bytes(depth * columns), bytes(rows), bytes(columns));
        let left = Bytes {
            matrix: Matrix::row_major(&a, rows, depth),
            signed: case % 2 == 0,
            zero_points: &a_zeros,
        };
        let right = Bytes {
            matrix: Matrix::row_major(&b, depth, columns),
            signed: case % 3 == 0,
            zero_points: &b_zeros,
        };
        let value =
            |side: &Bytes, bits: u8| if side.signed { i32::from(bits.cast_signed()) } else { bits.into() };
        let term = |row: usize, k: usize, column: usize| {
            (value(&left, a[row * depth + k]) - value(&left, a_zeros[row]))
                * (value(&right, b[k * columns + column]) - value(&right, b_zeros[column]))
        };
        let expected: Vec<i32> = (0..rows * columns)
            .map(|at| (0..depth).map(|k| term(at / columns, k, at % columns)).sum())
            .collect();
        for cpu in Cpu::all_variants() {
            let packed = PackedBytes::new(cpu.isa, right).unwrap();
            let (mut exact, mut halved) = (vec![-1; expected.len()], vec![f32::NAN; expected.len()]);
            multiply_bytes(cpu, left, &packed, Sums::Exact(&mut exact)).unwrap();
            assert_eq!(exact, expected, "{:?}", (rows, depth, columns, cpu));
            let epilogue = Epilogue { scale: Some(&vec![0.5; columns]), ..Epilogue::default() };
            multiply_bytes(cpu, left, &packed, Sums::Scaled(epilogue, &mut halved)).unwrap();
            assert!(halved.iter().zip(&expected).all(|(&half, &whole)| half == whole as f32 / 2.0));
        }
    }
}
