use super::*;
use crate::Cpu;
use crate::gemm::{Bytes, Epilogue, Matrix, Requantization, Sums};
use crate::pointwise::UnaryFn;
use crate::testing::{assert_close, indexes, noise};

const BATCH: usize = 2;

/// Input size, kernel, stride, dilation, and padding before and after, for each axis.
const GEOMETRIES: &[&[[usize; 6]]] = &[
    &[[9, 1, 1, 1, 0, 0]],
    &[[40, 5, 1, 3, 6, 6]],
    &[[11, 2, 3, 1, 0, 1]],
    &[[7, 8, 4, 1, 2, 2]],
    &[[9, 3, 1, 1, 1, 1], [8, 3, 1, 1, 1, 1]],
    &[[12, 3, 2, 2, 0, 3], [9, 4, 2, 1, 2, 0]],
    &[[15, 3, 1, 1, 0, 2], [18, 3, 1, 1, 2, 1]],
    &[[9, 5, 2, 1, 2, 2], [29, 5, 2, 1, 2, 2]],
    &[[4, 3, 1, 2, 2, 2], [14, 7, 1, 1, 3, 3]],
    &[[35, 3, 2, 1, 5, 0]],
    &[[300, 21, 1, 1, 10, 3]],
    &[[1, 3, 1, 1, 1, 1], [6, 3, 1, 1, 1, 1]],
    &[[6, 1, 2, 1, 0, 0], [5, 1, 2, 1, 0, 0]],
    &[[3, 2, 1, 1, 1, 0], [4, 3, 2, 1, 1, 1], [5, 2, 1, 2, 0, 0]],
];

fn window_axes(geometry: &[[usize; 6]], transposed: bool) -> Vec<WindowAxis> {
    let window_axis = |&[input, kernel, stride, dilation, before, after]: &[usize; 6]| {
        let span = (kernel - 1) * dilation + 1;
        let output = match transposed {
            true => (input - 1) * stride + span + 1 - before - after,
            false => (input + before + after - span) / stride + 1,
        };
        WindowAxis { input, output, kernel, stride, dilation, padding: [before as isize, after as isize] }
    };
    geometry.iter().map(window_axis).collect()
}

fn geometry_of<'a>(filters: &Filters, batch: usize, axes: &'a [WindowAxis]) -> Geometry<'a> {
    Geometry { batch, axes, planar: Planar::default(), pitch: filters.output_channels() }
}

fn sizes(window_axes: &[WindowAxis], size: fn(&WindowAxis) -> usize) -> Vec<usize> {
    window_axes.iter().map(size).collect()
}

/// Every `(output pixel, tap, input pixel)` of a forward convolution: input = `output * stride + tap * dilation - pad`.
fn links(
    window_axes: &[WindowAxis],
    near: fn(&WindowAxis) -> usize,
    far: fn(&WindowAxis) -> usize,
) -> Vec<[usize; 3]> {
    let taps = indexes(&sizes(window_axes, |window_axis| window_axis.kernel));
    let mut links = Vec::new();
    for (pixel, at) in indexes(&sizes(window_axes, near)).iter().enumerate() {
        for (number, tap) in taps.iter().enumerate() {
            let other = window_axes.iter().enumerate().try_fold(0, |other, (axis, window_axis)| {
                let index = (at[axis] * window_axis.stride + tap[axis] * window_axis.dilation)
                    .checked_sub(window_axis.padding[0] as usize)?;
                (index < far(window_axis)).then_some(other * far(window_axis) + index)
            });
            links.extend(other.map(|other| [pixel, number, other]));
        }
    }
    links
}

fn transposed_matrices(all: &[f32], rows: usize, columns: usize) -> Vec<f32> {
    indexes(&[BATCH, columns, rows]).iter().map(|at| all[(at[0] * rows + at[2]) * columns + at[1]]).collect()
}

#[test]
fn convolutions_match_plain_loops() {
    let channels =
        [[1, 3, 5], [1, 140, 17], [3, 4, 2], [4, 1, 2], [21, 1, 1], [80, 1, 1], [1, 1, 1], [1, 20, 2]];
    for (geometry, transposed) in GEOMETRIES.iter().flat_map(|geometry| [(geometry, false), (geometry, true)])
    {
        let window_axes = window_axes(geometry, transposed);
        let (kernel, taps) =
            (sizes(&window_axes, |s| s.kernel), window_axes.iter().map(|s| s.kernel).product::<usize>());
        let [inputs, outputs] = [|s: &WindowAxis| s.input, |s: &WindowAxis| s.output]
            .map(|size| window_axes.iter().map(size).product::<usize>());
        let links = match transposed {
            true => links(&window_axes, |s| s.input, |s| s.output)
                .into_iter()
                .map(|[i, tap, o]| [o, tap, i])
                .collect(),
            false => links(&window_axes, |s| s.output, |s| s.input),
        };
        for [groups, ins, outs] in channels {
            let (x, w) = (noise(BATCH * inputs * groups * ins, 1), noise(groups * ins * outs * taps, 2));
            let (bias, residual) = (noise(groups * outs, 3), noise(BATCH * outputs * groups * outs, 4));
            let mut expected: Vec<f64> =
                residual.iter().zip(bias.iter().cycle()).map(|(r, b)| f64::from(r + b)).collect();
            for index in indexes(&[BATCH, groups, ins, outs]) {
                let [image, group, i, o] = index[..] else { unreachable!() };
                let filter = group * ins * outs + if transposed { i * outs + o } else { o * ins + i };
                for [to, tap, from] in &links {
                    expected[((image * outputs + to) * groups + group) * outs + o] += f64::from(
                        x[((image * inputs + from) * groups + group) * ins + i] * w[filter * taps + tap],
                    );
                }
            }
            let channels = if transposed { [groups * ins, outs] } else { [groups * outs, ins] };
            let shape = [&channels, &kernel[..]].concat();
            let (strides, dilations) =
                (sizes(&window_axes, |s| s.stride), sizes(&window_axes, |s| s.dilation));
            let form = ConvParams { groups, transposed, strides: &strides, dilations: &dilations };
            let epilogue = Epilogue { bias: Some(&bias), residual: Some(&residual), ..Epilogue::default() };
            for cpu in Cpu::all_variants() {
                let (filters, mut got) =
                    (Filters::new(cpu, &w, &shape, form).unwrap(), vec![f32::NAN; expected.len()]);
                if cpu.threads == crate::Threads::ONE {
                    filters
                        .apply(cpu, geometry_of(&filters, BATCH, &window_axes), &x, epilogue, &mut got)
                        .unwrap();
                } else {
                    let (x, planar) =
                        (transposed_matrices(&x, inputs, groups * ins), Planar { input: true, output: true });
                    let epilogue = Epilogue { residual: None, ..epilogue };
                    filters
                        .apply(
                            cpu,
                            Geometry { planar, ..geometry_of(&filters, BATCH, &window_axes) },
                            &x,
                            epilogue,
                            &mut got,
                        )
                        .unwrap();
                    got = transposed_matrices(&got, groups * outs, outputs)
                        .iter()
                        .zip(&residual)
                        .map(|(y, r)| y + r)
                        .collect();
                }
                assert_close(
                    &got,
                    &expected,
                    5e-6,
                    ((ins * taps) as f64).sqrt(),
                    (geometry, transposed, &shape, cpu),
                );

                let [x, w] = [&x, &w].map(|all| all.iter().copied().map(f64::from).collect::<Vec<_>>());
                let mut sums = vec![f64::NAN; expected.len()];
                convolve_doubles(cpu, form, &window_axes, &x, &w, &shape, &mut sums).unwrap();
                let got: Vec<f32> = sums
                    .iter()
                    .zip(&residual)
                    .zip(bias.iter().cycle())
                    .map(|((&sum, r), b)| sum as f32 + r + b)
                    .collect();
                assert_close(&got, &expected, 5e-6, 1.0, (geometry, transposed, &shape, cpu));
            }
        }
    }
}

#[test]
fn pools_match_plain_loops() {
    for (geometry, channels) in GEOMETRIES.iter().flat_map(|geometry| [(geometry, 1), (geometry, 19)]) {
        let window_axes = window_axes(geometry, false);
        let [inputs, outputs, taps] =
            [|s: &WindowAxis| s.input, |s: &WindowAxis| s.output, |s: &WindowAxis| s.kernel]
                .map(|size| window_axes.iter().map(size).product::<usize>());
        let (x, links) =
            (noise(BATCH * inputs * channels, 5), links(&window_axes, |s| s.output, |s| s.input));
        for pooling in [
            Pooling::Max,
            Pooling::Sum,
            Pooling::Average { counts_padding: false },
            Pooling::Average { counts_padding: true },
        ] {
            let plain = |at: &Vec<usize>| {
                let window = links.iter().filter(|link| link[0] == at[1]);
                let values = window.map(|link| f64::from(x[(at[0] * inputs + link[2]) * channels + at[2]]));
                match pooling {
                    Pooling::Max => values.fold(f64::NEG_INFINITY, f64::max),
                    Pooling::Sum => values.sum::<f64>(),
                    Pooling::Average { counts_padding: true } => values.sum::<f64>() / taps as f64,
                    Pooling::Average { .. } => values.clone().sum::<f64>() / values.count() as f64,
                }
            };
            let expected: Vec<f64> = indexes(&[BATCH, outputs, channels]).iter().map(plain).collect();
            for cpu in Cpu::all_variants() {
                let mut got = vec![f32::NAN; expected.len()];
                pooling.of(cpu, &window_axes, channels, &x, &mut got).unwrap();
                assert_close(&got, &expected, 1e-6, 1.0, (geometry, pooling, cpu));
            }
        }
    }
}

/// A 3x3 convolution of one square image with a border of one, which is large enough for Winograd's method.
fn three_by_three(cpu: Cpu, size: usize, [inputs, outputs]: [usize; 2], x: &[f32]) -> Vec<f32> {
    let (window_axes, mut y) =
        (window_axes(&[[size, 3, 1, 1, 1, 1]; 2], false), vec![7.0; size * size * outputs]);
    let form = ConvParams { groups: 1, transposed: false, strides: &[1, 1], dilations: &[1, 1] };
    let filters = Filters::new(cpu, &noise(9 * inputs * outputs, 1), &[outputs, inputs, 3, 3], form).unwrap();
    let (scale, residual) = (noise(outputs, 2), noise(y.len(), 3));
    let activation = Some(if inputs % 2 == 0 { UnaryFn::RELU } else { UnaryFn::Neg });
    let epilogue =
        Epilogue { scale: Some(&scale), bias: Some(&scale), residual: Some(&residual), activation };
    filters.apply(cpu, geometry_of(&filters, 1, &window_axes), x, epilogue, &mut y).unwrap();
    y
}

#[test]
fn winograd_matches_the_direct_sums_and_keeps_infinities_to_their_windows() {
    for (size, channels) in [(45, [33, 70]), (19, [290, 83]), (32, [32, 32])] {
        let mut x = noise(size * size * channels[0], 4);
        for cpu in Cpu::all_variants() {
            let [fast, direct] =
                [false, true].map(|strict| three_by_three(Cpu { strict, ..cpu }, size, channels, &x));
            assert_ne!(fast, direct, "{:?} does not test the method", (size, cpu));
            let expected: Vec<f64> = direct.into_iter().map(f64::from).collect();
            assert_close(&fast, &expected, 1e-5, (9.0 * channels[0] as f64).sqrt(), (size, cpu));
            assert_eq!(fast, three_by_three(cpu.serial(), size, channels, &x), "threads changed the bits");
        }
        x[(5 * size + 5) * channels[0]] = f32::INFINITY;
        let cpu = Cpu::new(0).unwrap();
        let [fast, direct] =
            [false, true].map(|strict| three_by_three(Cpu { strict, ..cpu }, size, channels, &x));
        assert_eq!(fast, direct);
    }
}

#[test]
fn winograd_takes_filters_of_any_size_stride_dilation_and_rank() {
    let cases: [(&[[usize; 6]], [usize; 3]); 8] = [
        (&[[1001, 3, 1, 1, 1, 1]], [1, 70, 64]),
        (&[[403, 7, 1, 3, 9, 2]], [1, 67, 80]),
        (&[[901, 5, 2, 1, 0, 0]], [1, 100, 128]),
        (&[[28, 7, 1, 1, 3, 3], [19, 1, 1, 1, 0, 0]], [1, 96, 128]),
        (&[[30, 5, 1, 1, 2, 2], [27, 5, 1, 1, 2, 1]], [1, 35, 64]),
        (&[[33, 3, 1, 2, 2, 2], [31, 3, 1, 4, 4, 4]], [1, 64, 64]),
        (&[[3, 3, 1, 1, 1, 1], [16, 3, 1, 1, 1, 1], [19, 3, 1, 1, 1, 1]], [1, 48, 64]),
        (&[[32, 3, 1, 1, 1, 1]; 2], [2, 48, 64]),
    ];
    for (geometry, [groups, ins, outs]) in cases {
        let axes = window_axes(geometry, false);
        let [kernel, strides, dilations, inputs, outputs] = [
            |a: &WindowAxis| a.kernel,
            |a: &WindowAxis| a.stride,
            |a: &WindowAxis| a.dilation,
            |a: &WindowAxis| a.input,
            |a: &WindowAxis| a.output,
        ]
        .map(|size| sizes(&axes, size));
        let (shape, depth) =
            ([&[groups * outs, ins], &kernel[..]].concat(), ins * kernel.iter().product::<usize>());
        let (weights, mut x) =
            (noise(groups * outs * depth, 1), noise(inputs.iter().product::<usize>() * groups * ins, 2));
        // Windows of zeros must give zeros.
        let third = x.len() / 3;
        x[third..2 * third].fill(0.0);
        for cpu in Cpu::all_variants().filter(|cpu| cpu.threads != crate::Threads::ONE) {
            let form = ConvParams { groups, transposed: false, strides: &strides, dilations: &dilations };
            let filters = Filters::new(cpu, &weights, &shape, form).unwrap();
            let [fast, serial, direct] = [cpu, cpu.serial(), Cpu { strict: true, ..cpu }].map(|cpu| {
                let mut y = vec![7.0; outputs.iter().product::<usize>() * groups * outs];
                filters.apply(cpu, geometry_of(&filters, 1, &axes), &x, Epilogue::default(), &mut y).unwrap();
                y
            });
            assert!(fast != direct, "{:?} does not test the method", (geometry, cpu));
            assert!(fast == serial, "threads changed the bits");
            assert!(fast.iter().zip(&direct).all(|(fast, direct)| *direct != 0.0 || *fast == 0.0));
            let expected: Vec<f64> = direct.into_iter().map(f64::from).collect();
            assert_close(&fast, &expected, 1e-5, (depth as f64).sqrt(), (geometry, cpu));
        }
    }
}

#[test]
fn winograd_leaves_windows_beside_much_larger_pixels_to_the_direct_sums() {
    let (size, channels) = (34, [32, 48]);
    let is_inside = |pixel: usize, border: usize| {
        (9 + border..size).contains(&(pixel / size)) && (5 + border..23 - border).contains(&(pixel % size))
    };
    for factor in [0.0, 1e-6] {
        let mut x = noise(size * size * channels[0], 4);
        let small = x.chunks_mut(channels[0]).enumerate().filter(|(pixel, _)| is_inside(*pixel, 0));
        small.flat_map(|(_, values)| values).for_each(|value| *value *= factor);
        for cpu in Cpu::all_variants() {
            let [fast, direct] =
                [false, true].map(|strict| three_by_three(Cpu { strict, ..cpu }, size, channels, &x));
            assert_ne!(fast, direct, "{cpu:?} does not test the method");
            for (at, (fast, direct)) in fast.iter().zip(&direct).enumerate() {
                let limit = if is_inside(at / channels[1], 1) { factor / 2.0 } else { 1e-3 };
                assert!((fast - direct).abs() <= limit, "{fast}, not {direct}, at {at} on {cpu:?}");
            }
        }
    }
}

/// Convolves a batch of signed or unsigned images, whose zero point is 77, by signed weights.
fn assert_bytes_are_exact(
    geometry: &[[usize; 6]],
    [groups, ins, outs]: [usize; 3],
    fill: impl Fn(usize, usize) -> Vec<u8>,
    weight_zero: u8,
) {
    let axes = window_axes(geometry, false);
    let [inputs, outputs, taps] =
        [|s: &WindowAxis| s.input, |s: &WindowAxis| s.output, |s: &WindowAxis| s.kernel]
            .map(|size| axes.iter().map(size).product::<usize>());
    let (channels, filters, signed) = (groups * ins, groups * outs, geometry[0][0].is_multiple_of(3));
    let (x, w) = (fill(0, BATCH * inputs * channels), fill(1, filters * ins * taps));
    let mut expected = vec![0; BATCH * outputs * filters];
    for [to, tap, from] in links(&axes, |s| s.output, |s| s.input) {
        for [image, o, i] in
            (0..BATCH * filters * ins).map(|at| [at / ins / filters, at / ins % filters, at % ins])
        {
            let weight = i32::from(w[(o * ins + i) * taps + tap].cast_signed()) - i32::from(weight_zero);
            let code = x[(image * inputs + from) * channels + o / outs * ins + i];
            let code = if signed { i32::from(code.cast_signed()) } else { code.into() };
            expected[(image * outputs + to) * filters + o] += (code - 77) * weight;
        }
    }
    let shape = [&[filters, ins], &sizes(&axes, |s| s.kernel)[..]].concat();
    let (strides, dilations) = (&sizes(&axes, |s| s.stride), &sizes(&axes, |s| s.dilation));
    for cpu in Cpu::all_variants() {
        let weights = Bytes {
            matrix: Matrix::row_major(&w, filters, ins * taps),
            signed: true,
            zero_points: &[weight_zero],
        };
        let packed = Int8Filters::new(
            cpu,
            weights,
            &shape,
            ConvParams { groups, transposed: false, strides, dilations },
        );
        let images =
            Bytes { matrix: Matrix::row_major(&x, BATCH * inputs, channels), signed, zero_points: &[77] };
        let mut got = vec![-1; expected.len()];
        packed
            .unwrap()
            .apply(cpu, BATCH, &axes, images, Requantization::default(), Sums::Exact(&mut got))
            .unwrap();
        assert!(got == expected, "{:?}", (geometry, groups, ins, cpu));
    }
}

#[test]
fn convolutions_of_bytes_are_exact() {
    let forms = [
        ([1, 3, 5], 127.0, 0),
        ([1, 18, 70], 64.0, 0),
        ([1, 7, 17], 200.0, 3),
        ([3, 4, 9], 30.0, 0),
        ([21, 1, 1], 200.0, 3),
    ];
    for (geometry, (channels, most, weight_zero)) in
        GEOMETRIES.iter().flat_map(|each| forms.map(|form| (each, form)))
    {
        let fill =
            |side: usize, len| noise(len, 9).iter().map(|x| (x * [200.0, most][side]) as i8 as u8).collect();
        assert_bytes_are_exact(geometry, channels, fill, weight_zero);
    }
}

#[test]
fn integer_winograd_is_exact_at_the_limits_of_its_range() {
    let geometry = [[10, 3, 1, 1, 1, 1], [7, 3, 1, 1, 0, 2]];
    // Its sums are exact up to 114 channels of the greatest weights. With more, the direct kernel must take over.
    for (ins, weight) in [(114, 128), (116, 128), (114, 127), (116, 127)] {
        assert_bytes_are_exact(&geometry, [1, ins, 16], |side, len| vec![[255, weight][side]; len], 0);
    }
    let extremes = |side: usize, len| {
        noise(len, 3).iter().map(|&x| [[0, 255], [128, 127]][side][usize::from(x > 0.0)]).collect()
    };
    assert_bytes_are_exact(&geometry, [1, 150, 24], extremes, 0);
}

#[test]
fn max_pools_of_bytes_match_the_windows() {
    for (geometry, channels) in GEOMETRIES
        .iter()
        .filter(|each| each.len() == 2)
        .flat_map(|each| [1, 3, 70].map(|count| (each, count)))
    {
        let axes = window_axes(geometry, false);
        let [inputs, outputs] = [axes[0].input * axes[1].input, axes[0].output * axes[1].output];
        let x: Vec<u8> =
            noise(BATCH * inputs * channels, 4).iter().map(|x| (x * 127.0 + 128.0) as u8).collect();
        let mut expected = vec![0; BATCH * outputs * channels];
        for [to, _, from] in links(&axes, |s| s.output, |s| s.input) {
            for (image, channel) in (0..BATCH * channels).map(|at| (at / channels, at % channels)) {
                let most = &mut expected[(image * outputs + to) * channels + channel];
                *most = x[(image * inputs + from) * channels + channel].max(*most);
            }
        }
        for cpu in Cpu::all_variants() {
            let mut got = vec![1; expected.len()];
            max_pool_bytes(cpu, [axes[0], axes[1]], channels, &x, &mut got).unwrap();
            assert_eq!(got, expected, "{:?}", (geometry, channels, cpu));
        }
    }
}
