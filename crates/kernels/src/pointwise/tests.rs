use super::*;
use crate::Isa;
use crate::testing::{assert_close, indexes, noise};

/// Values of every magnitude that the type has, and the ends of the functions' ranges.
fn arguments<T: Float>() -> Vec<T> {
    let special = [0.0, 0.5, 1.0, 2.5, 1e-40, 1e-310, 88.7, 89.2, 95.0, 709.7, 710.3, 740.0, f32::MAX.into()];
    let special = special.into_iter().chain([f64::MAX, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]);
    let digits =
        || noise(999, 1).into_iter().zip(noise(999, 2)).map(|(a, b)| f64::from(a) + f64::from(b) * 1e-7);
    let even = [1e-4, 1.0, 6.0, 100.0, 8000.0].into_iter().flat_map(|scale| digits().map(move |x| x * scale));
    let spread = digits()
        .zip(noise(999, 3))
        .flat_map(|(x, power)| [38.0, 300.0].map(|most| x * 10f64.powf(f64::from(power) * most)));
    let near_one = (1..50).flat_map(|bits| [1.0 - 0.5f64.powi(bits), 1.0 + 0.5f64.powi(bits)]);
    special.chain(even).chain(spread).chain(near_one).map(T::from_f64).collect()
}

/// The largest error, relative to the expected value or to `floor` if that is larger, and where it is.
fn worst_error<T: Float>(got: &[T], expected: &[f64], floor: f64) -> (f64, usize) {
    let errors = got.iter().zip(expected).map(|(got, &expected)| {
        let (got, rounded) = (got.to_f64(), T::from_f64(expected).to_f64());
        let error = (got - expected).abs() / expected.abs().max(floor);
        if got == rounded || got.is_nan() && expected.is_nan() { 0.0 } else { error.min(f64::INFINITY) }
    });
    errors.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

fn assert_error_bounds<T: Float>(bound: f64, smallest: f64) {
    use UnaryFn::*;
    let (alpha, beta, inputs) = (0.3, 0.6, arguments::<T>());
    let relative: [&[UnaryFn]; 5] = [
        &[Abs, Ceil, Cube, Floor, Neg, Reciprocal, Round, Sign, Sqrt, Square],
        &[Acos, Acosh, Asin, Asinh, Atan, Atanh, Cos, Cosh, Sin, Sinh, Tan, Tanh],
        &[Erf, Exp, Expm1, Log, Log1p, Mish, Sigmoid, Silu, Softplus, Softsign, UnaryFn::RELU],
        &[Elu { alpha }, LeakyRelu { alpha }, ScaledTanh { alpha, beta }, ThresholdedRelu { alpha }],
        &[Clamp { low: beta, high: alpha }],
    ];
    // These functions cross zero or cancel to it, even in exact form, so their bound is absolute there.
    let absolute =
        [Gelu, GeluTanh, HardSigmoid { alpha, beta }, HardSwish, Linear { scale: alpha, offset: beta }];
    let mut failures = Vec::new();
    for (function, floor) in
        relative.concat().into_iter().map(|f| (f, smallest)).chain(absolute.map(|f| (f, 0.3)))
    {
        let expected: Vec<f64> = inputs.iter().map(|x| function.exact(x.to_f64())).collect();
        for isa in Isa::available() {
            let mut got = inputs.clone();
            function.apply(isa, &mut got);
            let (error, at) = worst_error(&got, &expected, floor);
            if error > bound {
                failures.push((function, isa, inputs[at].to_f64(), got[at].to_f64(), error));
            }
        }
    }
    assert_eq!(failures, []);
}

#[test]
fn functions_of_singles_keep_their_error_bound() {
    assert_error_bounds::<f32>(5e-7, 1e-29);
}

#[test]
fn functions_of_doubles_keep_their_error_bound() {
    assert_error_bounds::<f64>(1e-15, 1e-289);
}

#[test]
fn powers_are_within_one_unit_in_the_last_place() {
    fn check<T: Float>(unit: f64, smallest: f64) {
        let exponents =
            [0.0, 1.0, 2.0, -3.0, 0.5, -0.37, 2.6, 31.0, 1e4, 1e30, f64::INFINITY, -f64::INFINITY, f64::NAN];
        let (bases, exponents) = (arguments::<T>(), exponents.map(T::from_f64));
        let powers =
            |exponent: T| bases.iter().map(move |base| crate::scalar::pow(base.to_f64(), exponent.to_f64()));
        let expected: Vec<f64> = exponents.into_iter().flat_map(powers).collect();
        let inputs =
            [(Some(&bases[..]), &[bases.len()][..]), (Some(&exponents[..]), &[exponents.len(), 1][..])];
        for cpu in Cpu::all_variants() {
            let mut got = vec![T::from_f64(7.0); expected.len()];
            Formula::new(2, &[Step::Binary(BinaryFn::Pow, [0, 1])]).of(cpu, &inputs, &mut got).unwrap();
            let (error, at) = worst_error(&got, &expected, smallest);
            let operands = [bases[at % bases.len()], exponents[at / bases.len()]].map(T::to_f64);
            assert!(error <= unit, "{error:e} for {operands:?} with {cpu:?}");
        }
    }
    check::<f32>(f32::EPSILON.into(), f32::MIN_POSITIVE.into());
    check::<f64>(f64::EPSILON, f64::MIN_POSITIVE);
}

fn element((values, shape): (&[f32], &[usize]), index: &[usize]) -> f64 {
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
            Formula::new(3, &steps)
                .of(cpu, &inputs.map(|(values, shape)| (Some(values), shape)), &mut got)
                .unwrap();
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
                Formula::new(1, steps).of(cpu, &[(Some(&values), &[rows, columns])], &mut got).unwrap();
                assert_close(&got, expected, 2e-6, 1.0, (rows, columns, cpu));
            }
        }
    }
}
