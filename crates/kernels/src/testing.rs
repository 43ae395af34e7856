//! What the tests of the kernels share.

/// Seeded values between -1 and 1.
pub fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(|_| next()).collect()
}

/// The difference may be `tolerance` times the expected value, or times `floor` if that is larger.
#[track_caller]
pub fn assert_close(got: &[f32], expected: &[f64], tolerance: f64, floor: f64, case: impl std::fmt::Debug) {
    assert_eq!(got.len(), expected.len(), "{case:?}");
    for (index, (&got, &expected)) in got.iter().zip(expected).enumerate() {
        let same = got == expected as f32 || got.is_nan() && expected.is_nan();
        let close = expected.is_finite()
            && (f64::from(got) - expected).abs() <= tolerance * expected.abs().max(floor);
        assert!(same || close, "element {index} is {got}, not {expected}, in {case:?}");
    }
}

/// Every index of a shape, in row-major order.
pub fn indexes(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |heads, &size| {
        heads.iter().flat_map(|head| (0..size).map(move |last| [head.as_slice(), &[last]].concat())).collect()
    })
}
