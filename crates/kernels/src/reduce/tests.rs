use super::*;

fn identity(fold: Fold) -> f64 {
    match fold {
        Fold::Product => 1.0,
        Fold::Max => f64::NEG_INFINITY,
        Fold::Min => f64::INFINITY,
        _ => 0.0,
    }
}

fn reduce(
    cpu: Cpu,
    fold: Fold,
    input: &[f32],
    shape: &[usize],
    axes: &[usize],
    output: &mut [f32],
) -> Result<()> {
    let mut result = Tensor::zeros(DType::F32, &[output.len()])?;
    fold.reduce(cpu, &Tensor::new(shape, input.to_vec())?, axes, &mut result)?;
    output.copy_from_slice(result.as_slice()?);
    Ok(())
}

fn plain(fold: Fold, input: &[f32], shape: &[usize], axes: &[usize]) -> Vec<f64> {
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    let mut totals = vec![identity(fold); kept.clone().map(|axis| shape[axis]).product()];
    for (index, x) in input.iter().map(|&x| f64::from(x)).enumerate() {
        let coordinate = |axis: usize| index / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        let total = &mut totals[kept.clone().fold(0, |place, axis| place * shape[axis] + coordinate(axis))];
        *total = match fold {
            _ if x.is_nan() || total.is_nan() => f64::NAN,
            Fold::Sum | Fold::Mean => *total + x,
            Fold::SumOfMagnitudes => *total + x.abs(),
            Fold::SumOfSquares => *total + x * x,
            Fold::Product => *total * x,
            Fold::Max => total.max(x),
            Fold::Min => total.min(x),
        };
    }
    totals
}

#[test]
fn matches_plain_loops_with_the_same_bits_on_any_threads() {
    use Fold::*;
    let cases: [(&[usize], &[usize]); 12] = [
        (&[999, 3], &[1]),
        (&[70, 5, 3], &[1]),
        (&[2, 301, 48], &[1]),
        (&[], &[]),
        (&[5, 19], &[]),
        (&[3, 0], &[1]),
        (&[301, 131], &[1]),
        (&[3, 20_001], &[1]),
        (&[4200, 3], &[0]),
        (&[2, 13, 11, 149], &[1, 2]),
        (&[70, 5, 1, 67], &[0, 3]),
        (&[3, 4, 1, 5, 6, 7], &[1, 2, 4]),
    ];
    for ((shape, axes), fold) in cases
        .into_iter()
        .flat_map(|case| [Sum, SumOfMagnitudes, SumOfSquares, Product, Max, Min].map(|f| (case, f)))
    {
        let element =
            |i: usize| (1.0 + (i as f32).sin() / 64.0) * if i.is_multiple_of(7) { -1.0 } else { 1.0 };
        let mut input: Vec<f32> = (0..shape.iter().product()).map(element).collect();
        input.iter_mut().skip(77).take(1).for_each(|x| *x = f32::NAN);
        let expected = plain(fold, &input, shape, axes);
        for cpu in Cpu::all_variants() {
            let [ours, serial] = [cpu, cpu.serial()].map(|cpu| {
                let mut output = vec![7.0; expected.len()];
                reduce(cpu, fold, &input, shape, axes, &mut output).unwrap();
                output
            });
            for ((&ours, serial), &expected) in ours.iter().zip(serial).zip(&expected) {
                let is_close = (f64::from(ours) - expected).abs() <= 2e-5 * expected.abs();
                let is_same = f64::from(ours) == expected || (ours.is_nan() && expected.is_nan());
                assert!(is_close || is_same, "{fold:?} of {shape:?} on {cpu:?}: {ours}, not {expected}");
                assert_eq!(ours.to_bits(), serial.to_bits());
            }
        }
    }
}

#[test]
fn long_sums_stay_accurate() {
    let input = vec![0.1f32; 1 << 22];
    for (cpu, width) in Cpu::all_variants().flat_map(|cpu| [(cpu, 1), (cpu, 2)]) {
        let (mut sums, len) = (vec![0.0; width], input.len() / width);
        reduce(cpu, Fold::Sum, &input, &[len, width], &[0], &mut sums).unwrap();
        assert!((sums[0] / len as f32 - 0.1).abs() < 5e-7, "{sums:?} on {cpu:?}");
    }
}
