use super::*;
use crate::pointwise::UnaryFn;
use crate::testing::{assert_close, noise};

/// M, K and N around the boundaries of tiles, K blocks and M blocks.
fn sizes() -> impl Iterator<Item = [usize; 3]> {
    let columns = [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 40, 47, 48, 49, 63, 64, 65];
    let tiles = (1..=7).flat_map(move |rows| columns.map(|columns| [rows, 5, columns]));
    tiles.chain([
        [3, 0, 5],
        [1, 800, 300],
        [13, 385, 70],
        [200, 33, 9],
        [49, 1001, 130],
        [400, 16, 129],
        [90, 70, 2],
    ])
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
        let activation = [UnaryFn::RELU, UnaryFn::Tanh, UnaryFn::Neg][case % 3];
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
            multiply_packed(cpu, &a, &PackedMatrix::new(cpu, right).unwrap(), epilogue, &mut once).unwrap();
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

/// One infinite weight, in a column of its own, keeps a product on the dense kernel.
#[test]
fn skipping_zeros_changes_no_bit() {
    for [rows, depth, columns] in [[13, 40, 129], [50, 801, 200], [200, 64, 300]] {
        let mut a: Vec<f32> = noise(rows * depth, 1).iter().map(|x| (x - 0.6).max(0.0)).collect();
        a[depth..3 * depth].fill(0.0);
        (a[7], a[depth + 3], a[2 * depth + 1]) = (f32::NAN, f32::from_bits(1), -0.0);
        let finite: Vec<f32> =
            noise(depth * columns, 2).iter().map(|x| (x * 100.0).round() / 256.0).collect();
        let mut infinite = finite.clone();
        infinite[columns - 1] = f32::INFINITY;
        let (bias, residual) = (noise(columns, 3), noise(rows * columns, 4));
        let full = Epilogue {
            scale: Some(&bias),
            bias: Some(&bias),
            residual: Some(&residual),
            activation: Some(UnaryFn::Silu),
        };
        for (cpu, epilogue) in Cpu::all_variants().flat_map(|cpu| [(cpu, full), (cpu, Epilogue::default())]) {
            assert!(sparse::is_worth_it(cpu.isa, &a, &Rows::dense(rows, depth, columns), columns));
            let [dense, others @ ..] =
                [(&infinite, false), (&infinite, true), (&finite, false), (&finite, true)].map(
                    |(b, is_narrow)| {
                        let (right, mut c) =
                            (Matrix::row_major(b, depth, columns), vec![7.0; rows * columns]);
                        match is_narrow {
                            true => PackedHalf::new(cpu, right)
                                .unwrap()
                                .unwrap()
                                .multiply(cpu, &a, epilogue, &mut c),
                            false => multiply_packed(
                                cpu,
                                &a,
                                &PackedMatrix::new(cpu, right).unwrap(),
                                epilogue,
                                &mut c,
                            ),
                        }
                        .unwrap();
                        assert_eq!(c[3 * columns - 1].is_nan(), b == &infinite, "zero times infinity is NaN");
                        let bits = |x: &f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
                        c.chunks(columns).flat_map(|row| &row[..columns - 1]).map(bits).collect::<Vec<_>>()
                    },
                );
            assert!(others.iter().all(|other| *other == dense), "{:?}", (rows, depth, columns, cpu));
        }
    }
}

#[test]
fn unpacked_products_of_any_shape_and_type_are_right() {
    fn check<T: crate::Arithmetic>([rows, depth, columns]: [usize; 3], transposed: [bool; 2]) {
        // Small whole numbers have exact sums in any order.
        let [a, b] = [rows * depth, depth * columns].map(|len| {
            noise(len, len as u64).iter().map(|x| T::from_f32((x * 9.0).round())).collect::<Vec<T>>()
        });
        let matrix = |elements, rows, columns, is_transposed| match is_transposed {
            true => Matrix::row_major(elements, columns, rows).transposed(),
            false => Matrix::row_major(elements, rows, columns),
        };
        let (left, right) =
            (matrix(&a, rows, depth, transposed[0]), matrix(&b, depth, columns, transposed[1]));
        let at = |m: &Matrix<T>, row: usize, column: usize| {
            m.elements[row * m.strides[0] + column * m.strides[1]].to_i64()
        };
        let sum =
            |to: usize| (0..depth).map(|k| at(&left, to / columns, k) * at(&right, k, to % columns)).sum();
        let expected: Vec<T> = (0..rows * columns).map(sum).map(T::from_i64).collect();
        for cpu in Cpu::all_variants() {
            let mut got = vec![T::ONE; expected.len()];
            multiply(cpu, left, right, &mut got).unwrap();
            assert!(got == expected, "{:?}", (T::DTYPE, rows, depth, columns, transposed, cpu));
        }
    }
    let shapes = [
        [3, 0, 5],
        [3, 4, 2],
        [1, 301, 270],
        [4, 70, 2100],
        [11, 200, 45],
        [301, 67, 1],
        [99, 130, 5],
        [2, 4500, 2],
    ];
    for shape in shapes.into_iter().chain([[50, 3, 3], [20, 9, 16], [31, 401, 37]]) {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            check::<f32>(shape, transposed);
            check::<f64>(shape, transposed);
            check::<i32>(shape, transposed);
        }
    }
}

#[test]
fn weights_are_narrowed_only_where_that_is_exact() {
    let cpu = Cpu::new(1).unwrap();
    let is_narrowed =
        |values: &[f32]| PackedHalf::new(cpu, Matrix::row_major(values, 1, values.len())).unwrap().is_some();
    let (only_f16, smallest_f16) = (1.0 + 2f32.powi(-10), 2f32.powi(-24));
    assert!(is_narrowed(&[2f32.powi(100), -0.0, f32::INFINITY]));
    assert!(is_narrowed(&[only_f16, -smallest_f16, 65504.0]));
    for other in [1.0 + 2f32.powi(-11), smallest_f16 / 2.0, 65536.0, f32::INFINITY, f32::NAN] {
        assert!(!is_narrowed(&[only_f16, other]), "{other}");
    }
}

#[test]
fn narrow_weights_match_a_plain_product() {
    for ([rows, depth, columns], unit) in
        sizes().flat_map(|size| [(size, 2f32.powi(-7)), (size, 2f32.powi(-22))])
    {
        let steps = if unit > 1e-3 { 127.0 } else { 2047.0 };
        let b: Vec<f32> = noise(depth * columns, 1).iter().map(|x| (x * steps).round() * unit).collect();
        let [a, bias, residual] = [rows * depth, columns, rows * columns].map(|len| noise(len, 2));
        let scale = vec![1.0 / (unit * steps); columns];
        let epilogue = Epilogue {
            scale: Some(&scale),
            bias: Some(&bias),
            residual: Some(&residual),
            activation: Some(UnaryFn::Neg),
        };
        let element = |at: usize| {
            let terms = (0..depth)
                .map(|k| f64::from(a[at / columns * depth + k]) * f64::from(b[k * columns + at % columns]));
            -(terms.sum::<f64>() * f64::from(scale[0])
                + f64::from(bias[at % columns])
                + f64::from(residual[at]))
        };
        let expected: Vec<f64> = (0..rows * columns).map(element).collect();
        for cpu in Cpu::all_variants() {
            let mut got = vec![f32::NAN; rows * columns];
            let packed = PackedHalf::new(cpu, Matrix::row_major(&b, depth, columns)).unwrap().unwrap();
            packed.multiply(cpu, &a, epilogue, &mut got).unwrap();
            assert_close(
                &got,
                &expected,
                5e-6,
                1.0 + (depth as f64).sqrt() / 3.0,
                (rows, depth, columns, cpu),
            );
        }
    }
}

#[test]
fn bfloat16_products_match_a_plain_product_of_rounded_numbers() {
    let rounded = |x: &f32| sardonyx_tensor::bf16::from_f32(*x).to_f32();
    for [rows, depth, columns] in sizes().filter(|size| size[1] > 0) {
        let b: Vec<f32> = noise(depth * columns, 1).iter().map(rounded).collect();
        let [a, bias] = [rows * depth, columns].map(|len| noise(len, 2));
        let element = |at: usize| {
            let term = |k| rounded(&a[at / columns * depth + k]) * b[k * columns + at % columns];
            (0..depth).map(term).map(f64::from).sum::<f64>() + f64::from(bias[at % columns])
        };
        let expected: Vec<f64> = (0..rows * columns).map(element).collect();
        for cpu in Cpu::all_variants().filter(|cpu| cpu.isa.has_bf16_dot()) {
            let (mut got, epilogue) =
                (vec![f32::NAN; rows * columns], Epilogue { bias: Some(&bias), ..Epilogue::default() });
            let packed = PackedBFloat16::new(cpu, &b, [depth, columns]).unwrap().unwrap();
            packed.multiply(cpu, &a, epilogue, &mut got).unwrap();
            let scale = 1.0 + (depth as f64).sqrt() / 3.0;
            assert_close(&got, &expected, 5e-6, scale, (rows, depth, columns, cpu));
            assert!(PackedBFloat16::new(cpu, &[1.001], [1, 1]).unwrap().is_none());
        }
    }
}
