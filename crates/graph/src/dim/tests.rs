use super::*;

fn symbols() -> (Dim, Dim) {
    (Dim::named("n"), Dim::named("m"))
}

#[test]
fn equal_sizes_have_one_form() {
    let (n, m) = symbols();
    assert_eq!((&n + &m) * (&n - &m), &n * &n - &m * &m);
    assert_eq!(&n + 3 - &n, Dim::Known(3));
    assert_eq!((&n * 4 + 6).div_floor(&Dim::Known(2)), &n * 2 + 3);
    assert_eq!(((&n + &m) * &n * 384).div_exact(&((&n + &m) * 64)), Some(&n * 6));
    assert_eq!((&n + 1).div_exact(&n), None);
    assert_eq!((&n * 2 - &m - 1).to_string(), "-m + 2*n - 1");
}

#[test]
fn comparisons_need_a_proof() {
    let (n, m) = symbols();
    assert_eq!(n.equals(&m), None);
    assert_eq!(n.equals(&Dim::Known(-1)), Some(false));
    assert_eq!(n.min(&m).at_most(&n), Some(true));
    assert_eq!(n.min(&Dim::Known(i64::MAX)), n);
    let half = n.div_floor(&Dim::Known(2));
    assert_eq!(n.at_most(&(&half * 2 + 1)), Some(true));
    assert_eq!(Prover { least_named: 1, depth: 2 }.at_most(&half, &(&n - 1)), Some(true));
    assert_eq!((half.at_most(&(&n - 1)), Dim::from(Symbol::Signed(0)).is_negative()), (None, None));
    assert_eq!(n.broadcast(&n.min(&Dim::Known(512))), Some(n));
    assert_eq!(Dim::Unknown.equals(&Dim::Unknown), None);
}

#[test]
fn overflow_and_growth_give_up() {
    let (n, m) = symbols();
    assert!((Dim::Known(i64::MAX) + 1).is_unknown());
    assert!((0..40).fold(n, |dim, _| dim.min(&(&m + 1)) * &dim).is_unknown());
}

/// Checks every simplification and proof against integer arithmetic, on random expressions.
#[test]
fn simplification_agrees_with_arithmetic() {
    let points: Vec<[i64; 2]> = (0..25).map(|i| [i % 5, i / 5 * 2]).collect();
    let value = |dim: &Dim, [n, m]: [i64; 2]| {
        dim.evaluate(&|symbol| Some(if *symbol == Symbol::Named("n".into()) { n } else { m }))
    };
    let mut state = 1u64;
    let mut draw = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for _ in 0..300 {
        let (n, m) = symbols();
        let mut made = vec![n, m, Dim::Known(-3), Dim::ONE, Dim::Known(2), Dim::Known(5)];
        for _ in 0..8 {
            let (a, b) = (made[draw(made.len())].clone(), made[draw(made.len())].clone());
            let (dim, plain): (Dim, fn(i64, i64) -> i64) = match draw(7) {
                0 => (&a + &b, |a, b| a + b),
                1 => (&a - &b, |a, b| a - b),
                2 => (&a * &b, |a, b| a * b),
                3 => (a.min(&b), i64::min),
                4 => (a.max(&b), i64::max),
                5 => (a.div_floor(&Dim::Known(3)), |a, _| a.div_euclid(3)),
                _ => (a.div_ceil(2), |a, _| (a + 1).div_euclid(2)),
            };
            if dim.is_unknown() {
                continue;
            }
            for &point in &points {
                let (x, y) = (value(&a, point).unwrap(), value(&b, point).unwrap());
                assert_eq!(value(&dim, point), Some(plain(x, y)), "{dim} from {a} and {b} at {point:?}");
                assert_ne!(a.at_most(&b), Some(x > y), "{a} <= {b} at {point:?}");
                let prover = Prover { least_named: point[0].min(point[1]).min(1), depth: 4 };
                assert_ne!(prover.at_most(&a, &b), Some(x > y), "{a} <= {b} at {point:?}");
                let quotient = a.div_exact(&b).and_then(|quotient| value(&quotient, point));
                assert!(quotient.is_none_or(|quotient| quotient * y == x), "{a} / {b} at {point:?}");
            }
            made.push(dim);
        }
    }
}
