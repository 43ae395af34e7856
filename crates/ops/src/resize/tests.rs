use crate::testing::*;

fn by_scale(data: Tensor, scale: f32) -> [Option<Tensor>; 3] {
    [Some(data), None, Some(vector([scale]))]
}

fn to_sizes(data: Tensor, sizes: &[i64]) -> [Option<Tensor>; 4] {
    [Some(data), None, None, Some(vector(sizes))]
}

#[test]
fn coordinates_follow_the_formulas() {
    // Interpolating a ramp gives the coordinate itself, clamped.
    let cases = [
        ("half_pixel", [0.0f32, 0.5, 7. / 6., 11. / 6.]),
        ("pytorch_half_pixel", [0.0, 0.5, 7. / 6., 11. / 6.]),
        ("half_pixel_symmetric", [0.0, 2. / 3., 4. / 3., 2.0]),
        ("tf_half_pixel_for_nn", [1. / 3., 1.0, 5. / 3., 2.0]),
        ("align_corners", [0.0, 2. / 3., 4. / 3., 2.0]),
        ("asymmetric", [0.0, 2. / 3., 4. / 3., 2.0]),
    ];
    for (name, expected) in cases {
        let case = node("Resize", 19).with("mode", "linear").with("coordinate_transformation_mode", name);
        assert_close(&case.output(by_scale(vector([0f32, 1., 2.]), 1.5)), &vector(expected));
    }
}

#[test]
fn nearest_breaks_ties_as_asked() {
    let cases = [
        ("round_prefer_floor", [0, 0, 0, 1, 1, 1, 1, 1]),
        ("round_prefer_ceil", [0, 0, 1, 1, 1, 1, 1, 1]),
        ("floor", [0, 0, 0, 0, 1, 1, 1, 1]),
        ("ceil", [0, 1, 1, 1, 1, 1, 1, 1]),
    ];
    for (name, expected) in cases {
        let case = node("Resize", 13)
            .with("nearest_mode", name)
            .with("coordinate_transformation_mode", "asymmetric");
        assert_eq!(case.output(by_scale(vector([0, 1]), 4.0)), vector(expected), "{name}");
    }
}

#[test]
fn a_decimal_scale_means_its_decimal() {
    let ramp = || vector((0..10).collect::<Vec<i32>>());
    let case =
        node("Resize", 13).with("nearest_mode", "floor").with("coordinate_transformation_mode", "asymmetric");
    assert_eq!(case.output(by_scale(ramp(), 0.7)).len(), 7);
    assert_eq!(case.output(by_scale(ramp(), 0.6)), vector([0, 1, 3, 5, 6, 8]));
}

#[test]
fn antialiasing_widens_the_filter() {
    let (case, data) =
        (node("Resize", 18).with("mode", "linear"), || by_scale(vector([0f32, 0., 8., 0.]), 0.5));
    assert_close(&case.output(data()), &vector([0f32, 4.]));
    let case = case.with("antialias", 1);
    assert_close(&case.output(data()), &vector([1f32, 3.]));
    assert_close(&case.with("exclude_outside", 1).output(data()), &vector([8f32 / 7., 24. / 7.]));
}

#[test]
fn integers_round_and_saturate() {
    let output = node("Resize", 13).with("mode", "cubic").output(by_scale(vector([0u8, 255]), 2.0));
    assert_eq!(output, vector([0u8, 58, 197, 255]));
}

#[test]
fn cropping_extrapolates() {
    let case = node("Resize", 13)
        .with("mode", "linear")
        .with("coordinate_transformation_mode", "tf_crop_and_resize")
        .with("extrapolation_value", 9.0);
    let inputs = [Some(vector([0f32, 2., 4.])), Some(vector([0.25f32, 1.25])), None, Some(vector([3i64]))];
    assert_close(&case.output(inputs), &vector([1f32, 3., 9.]));
}

#[test]
fn proportions_can_be_kept() {
    for (policy, shape) in [("stretch", [3, 2, 3]), ("not_larger", [2, 2, 3]), ("not_smaller", [3, 2, 6])] {
        let case = node("Resize", 18).with("axes", vec![-1, 0]).with("keep_aspect_ratio_policy", policy);
        assert_eq!(
            case.output(to_sizes(Tensor::zeros(DType::String, &[2, 2, 4]).unwrap(), &[3, 3])).shape(),
            shape
        );
    }
}

#[test]
fn early_versions_have_their_own_inputs() {
    let (data, expected) = (|| tensor(&[1, 1, 1, 2], [1f32, 3.]), tensor(&[1, 1, 1, 4], [1f32, 2., 3., 3.]));
    let first =
        node("Upsample", 1).with("mode", "bilinear").with("height_scale", 1.0).with("width_scale", 2.0);
    assert_eq!(first.output([data()]), expected);
    let scales = vec![1f32, 1., 1., 2.];
    assert_eq!(
        node("Upsample", 7).with("mode", "linear").with("scales", scales.clone()).output([data()]),
        expected
    );
    assert_eq!(node("Resize", 10).with("mode", "linear").output([data(), vector(scales)]), expected);
    assert_eq!(node("Resize", 10).output([vector([1, 2, 3, 4]), vector([0.6f32])]), vector([1, 3]));
}

#[test]
fn refuses_what_has_no_meaning() {
    let (case, data) = (node("Resize", 19), || vector([1f32, 2.]));
    case.fails([data()], "it has 0 scales for 1 axes");
    case.fails([Some(data()), None, Some(vector([2f32])), Some(vector([4i64]))], "both scales and sizes");
    case.fails(by_scale(data(), f32::NAN), "cannot scale by NaN");
    case.fails(by_scale(data(), 1e30), "too large");
    case.fails(to_sizes(data(), &[-1]), "cannot resize to [-1]");
    case.fails(to_sizes(vector([0f32; 0]), &[2]), "the empty axis 0");
    case.with("mode", "linear").fails(by_scale(vector([true]), 2.0), "cannot interpolate bool");
}
