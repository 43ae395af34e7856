use super::*;
use crate::Isa;
use crate::testing::{assert_close, indexes, noise};

#[test]
fn functions_match_their_definitions() {
    use UnaryFn::*;
    let special = [0.0, -0.0, 0.5, 2.5, 1e-40, 1e-20, 88.7, -95.0, f32::MAX, f32::MIN, f32::NAN];
    let sweep = [1e-4, 1.0, 6.0, 100.0, 8000.0]
        .into_iter()
        .flat_map(|scale| noise(999, 1).into_iter().map(move |x| x * scale));
    let inputs: Vec<f32> = sweep.chain(special).chain([f32::INFINITY, f32::NEG_INFINITY]).collect();
    let (alpha, beta) = (0.3, 0.6);
    let relative =
        [Abs, Ceil, Cos, Cube, Elu { alpha }, Erf, Exp, Floor, LeakyRelu { alpha }, Log, Neg, Reciprocal]
            .into_iter()
            .chain([
                Round,
                ScaledTanh { alpha, beta },
                Sigmoid,
                Sin,
                Softplus,
                Softsign,
                Sqrt,
                Square,
                Tanh,
                UnaryFn::RELU,
            ])
            .chain([ThresholdedRelu { alpha }, Clamp { low: beta, high: alpha }, Silu, Expm1, Mish, Sign]);
    // These functions cross zero or cancel to it, even in exact form, so their tolerance is absolute.
    let absolute =
        [Gelu, GeluTanh, HardSigmoid { alpha, beta }, HardSwish, Linear { scale: alpha, offset: beta }];
    for (function, floor) in relative.map(|f| (f, 1e-29)).chain(absolute.map(|f| (f, 0.3))) {
        let expected: Vec<f64> = inputs.iter().map(|&x| function.exact(x.into())).collect();
        for isa in Isa::available() {
            let mut got = inputs.clone();
            function.apply(isa, &mut got);
            assert_close(&got, &expected, 5e-7, floor, (function, isa));
        }
    }
}

fn element((values, shape): Array, index: &[usize]) -> f64 {
    let own = index[index.len() - shape.len()..].iter().zip(shape);
    values[own.fold(0, |at, (&index, &size)| at * size + index % size)].into()
}

#[test]
fn inputs_broadcast() {
    let steps = [
        Step::Unary(UnaryFn::Square, 1),
        Step::Binary(BinaryFn::Less, [0, 2]),
        Step::Binary(BinaryFn::Sub, [0, 3]),
        Step::Binary(BinaryFn::Max, [2, 3]),
        Step::Select([4, 5, 6]),
    ];
    let cases: [[&[usize]; 4]; 7] = [
        [&[], &[], &[], &[]],
        [&[5, 1], &[1, 19], &[], &[5, 19]],
        [&[3, 700, 33], &[33], &[3, 1, 33], &[3, 700, 33]],
        [&[2, 9001], &[2, 1], &[9001], &[2, 9001]],
        [&[2, 1, 3, 1], &[4, 1, 5], &[1], &[2, 4, 3, 5]],
        [&[7, 1, 1], &[7, 4, 4], &[7, 1, 1], &[7, 4, 4]],
        [&[40, 1], &[1, 1], &[40, 1], &[40, 1]],
    ];
    for [a, b, c, shape] in cases {
        let values = [(a, 1), (b, 2), (c, 3)].map(|(shape, seed)| noise(shape.iter().product(), seed));
        let inputs = [(&values[0][..], a), (&values[1][..], b), (&values[2][..], c)];
        let plain = |[a, b, c]: [f64; 3]| if a < c { a - b * b } else { c.max(b * b) };
        let expected: Vec<f64> =
            indexes(shape).iter().map(|at| plain(inputs.map(|input| element(input, at)))).collect();
        for cpu in Cpu::all_variants() {
            let mut got = vec![f32::NAN; expected.len()];
            Formula::new(3, &steps).run(cpu, &inputs, &mut got).unwrap();
            assert_close(&got, &expected, 1e-6, 1.0, (shape, cpu));
        }
    }
}

#[test]
fn rows_are_reduced() {
    let centred =
        [Step::Mean(0), Step::Binary(BinaryFn::Sub, [0, 1]), Step::Unary(UnaryFn::Square, 2), Step::Sum(3)];
    let share = [&centred[..], &[Step::Binary(BinaryFn::Add, [3, 4])]].concat();
    for (rows, columns) in [(1, 1), (9, 1), (600, 5), (70, 64), (3, 385), (5, 9000)] {
        let values = noise(rows * columns, 4);
        let squares = |row: &[f32]| -> Vec<f64> {
            let mean = row.iter().map(|&x| f64::from(x)).sum::<f64>() / columns as f64;
            row.iter().map(|&x| (f64::from(x) - mean).powi(2)).collect()
        };
        let squares: Vec<_> = values.chunks(columns).map(squares).collect();
        let sums: Vec<f64> = squares.iter().map(|row| row.iter().sum()).collect();
        let shares =
            squares.iter().zip(&sums).flat_map(|(row, sum)| row.iter().map(move |x| x + sum)).collect();
        for (steps, expected) in [(&centred[..], &sums), (&share, &shares)] {
            for cpu in Cpu::all_variants() {
                let mut got = vec![f32::NAN; expected.len()];
                Formula::new(1, steps).run(cpu, &[(&values, &[rows, columns])], &mut got).unwrap();
                assert_close(&got, expected, 2e-6, 1.0, (rows, columns, cpu));
            }
        }
    }
}
