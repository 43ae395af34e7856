use super::{Blend, linear_taps};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("GridSample", grid_sample).in_domain(MICROSOFT),
    composite("GridSample", grid_sample).adapters(ADAPTERS),
];

/// Inputs: images, and a grid of points whose coordinates run from -1 to 1, last axis first (x, then y).
fn grid_sample(node: &mut NodeReader) -> Result<Lowering> {
    let [linear, cubic] = if node.version() < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    let outsides = [
        ("zeros", PaddingMode::Zeros),
        ("border", PaddingMode::Border),
        ("reflection", PaddingMode::Reflection),
    ];
    let op = GridSample {
        mode: node
            .choice("mode", &[(linear, Mode::Linear), ("nearest", Mode::Nearest), (cubic, Mode::Cubic)])?,
        padding_mode: node.choice("padding_mode", &outsides)?,
        aligns_corners: node.flag("align_corners", false)?,
    };
    lowering(move |to, inputs| {
        let (mut image, dtype) = (inputs.get(0)?, to.dtype(inputs.get(0)?));
        if op.mode != Mode::Nearest {
            ensure!(dtype != DType::String, "strings cannot be interpolated");
            if !matches!(dtype.class(), TypeClass::Float | TypeClass::Complex) {
                image = to.cast(image, DType::F64)?;
            }
        }
        let sampled = super::on_channels_last(to, op, &Inputs::from_iter([image, inputs.get(1)?]))?;
        to.cast(sampled, dtype)
    })
}

#[derive(Clone, Debug, PartialEq)]
struct GridSample {
    mode: Mode,
    padding_mode: PaddingMode,
    /// Whether -1 and 1 are the centres of the outermost pixels, and not their edges.
    aligns_corners: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Linear,
    Nearest,
    Cubic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PaddingMode {
    Zeros,
    Border,
    Reflection,
}

/// Keys' cubic convolution, with the parameter -0.75.
#[inline(always)]
fn cubic_taps(position: f64) -> [(i64, f64); 4] {
    let [(below, to_above), (_, to_below)] = linear_taps(position);
    let near = |x: f64| (1.25 * x - 2.25) * x * x + 1.0;
    let far = |x: f64| -0.75 * x * (1.0 - x) * (1.0 - x);
    [
        (below - 1, far(to_below)),
        (below, near(to_below)),
        (below + 1, near(to_above)),
        (below + 2, far(to_above)),
    ]
}

impl GridSample {
    /// Unnormalises a coordinate to pixels, in the grid's own type, whose rounding decides ties between nearest pixels.
    #[inline(always)]
    fn position<T: Arithmetic>(&self, coordinate: T, size: usize) -> f64 {
        let [one, size] = [1, size as i64].map(T::from_i64);
        let shifted = coordinate.plus(one);
        let twice =
            if self.aligns_corners { shifted.times(size.minus(one)) } else { shifted.times(size).minus(one) };
        twice.to_f64() / 2.0
    }

    /// Applies `padding_mode`: maps an index outside the image to the pixel that replaces it.
    #[inline(always)]
    fn padded_index(&self, index: i64, size: i64) -> i64 {
        match self.padding_mode {
            _ if size == 0 || (0..size).contains(&index) => index,
            PaddingMode::Zeros => index,
            PaddingMode::Border => index.clamp(0, size - 1),
            PaddingMode::Reflection => {
                let period = if self.aligns_corners { (2 * size - 2).max(1) } else { 2 * size };
                let phase = index.rem_euclid(period);
                phase.min(period - phase - i64::from(!self.aligns_corners))
            }
        }
    }

    #[inline(always)]
    fn locate<T: Arithmetic>(&self, point: &[T], sizes: &[usize], blend: &mut Blend) {
        if let (Mode::Linear, &[x, y], &[height, width]) = (self.mode, point, sizes) {
            let (mut down, mut across) =
                (linear_taps(self.position(y, height)), linear_taps(self.position(x, width)));
            for tap in 0..if self.padding_mode == PaddingMode::Zeros { 0 } else { 2 } {
                down[tap].0 = self.padded_index(down[tap].0, height as i64);
                across[tap].0 = self.padded_index(across[tap].0, width as i64);
            }
            return blend.bilinear(1.0, [height, width], [down, across]);
        }
        blend.restart(1.0);
        for (&coordinate, &size) in point.iter().rev().zip(sizes) {
            let position = self.position(coordinate, size);
            let moved = |(index, weight)| (self.padded_index(index, size as i64), weight);
            match self.mode {
                Mode::Linear => blend.along(size, linear_taps(position).into_iter().map(moved)),
                Mode::Cubic => blend.along(size, cubic_taps(position).into_iter().map(moved)),
                Mode::Nearest => blend.along(size, [moved(linear_taps(position.round_ties_even())[0])]),
            }
        }
    }

    /// Calls `read` for each grid point, with its taps, its image and its slice of the output.
    fn for_points<T: Send + Sync>(
        &self,
        cx: &Run,
        images: &[T],
        output: &mut [T],
        read: impl Fn(&Blend, &[T], &mut [T]) + Sync,
    ) -> Result<()> {
        let (shape, grid) = (cx.input(0)?.shape(), cx.input(1)?);
        let (sizes, axes) = (&shape[1..shape.len() - 1], shape.len() - 2);
        let (points, image_len) = (grid.len() / axes, images.len() / shape[0]);
        let channels = output.len() / points;
        let (singles, doubles) = (grid.as_slice::<f32>().ok(), grid.as_slice::<f64>().unwrap_or_default());
        cx.cpu.threads.for_rows(output, channels, 64 + 4 * channels, |range, output| {
            let (mut blend, each) = (Blend::default(), points / shape[0]);
            let mut image = range.start / each;
            vectorized!(
                cx.cpu.isa,
                for (point, output) in range.zip(output.chunks_exact_mut(channels)) {
                    match singles {
                        Some(singles) => self.locate(&singles[point * axes..][..axes], sizes, &mut blend),
                        None => self.locate(&doubles[point * axes..][..axes], sizes, &mut blend),
                    }
                    image += usize::from(point == (image + 1) * each);
                    read(&blend, &images[image * image_len..][..image_len], output);
                }
            );
            Ok(())
        })
    }

    /// The parts of a complex number count as two channels.
    fn interpolate<T: Arithmetic>(&self, cx: &Run, output: &mut Tensor) -> Result<()> {
        let images = bytemuck::try_cast_slice(cx.input(0)?.bytes()).unwrap_or_default();
        self.for_points::<T>(
            cx,
            images,
            bytemuck::cast_slice_mut(output.bytes_mut()?),
            #[inline(always)]
            |blend, image, output| {
                output.fill(T::default());
                blend.add_to(image, output.len(), output);
            },
        )
    }
}

fn copy_nearest<T: Movable>(blend: &Blend, image: &[T], output: &mut [T]) {
    match blend.taps().first() {
        Some((pixel, _)) => output.clone_from_slice(&image[pixel * output.len()..][..output.len()]),
        None => output.fill(T::default()),
    }
}

impl Op for GridSample {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let image = cx.shape(0)?;
        let (rank, mut wanted) = (image.len(), Dims::from_elem(Dim::Unknown, image.len()));
        ensure!(rank >= 3, "its input has rank {rank}, but needs a spatial axis");
        cx.set_rank(0, rank);
        (wanted[0], wanted[rank - 1]) = (image[0].clone(), (rank - 2).into());
        check_shape(cx.shape(1)?, &wanted, "its grid")?;
        let mut shape = Dims::from(cx.shape(1)?);
        shape[rank - 1] = image[rank - 1].clone();
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate_for_repeats()?;
        match (self.mode, output.dtype()) {
            (Mode::Nearest, dtype) => with_movable!(dtype, T => {
                self.for_points(cx, T::of(cx.input(0)?)?, T::of_mut(&mut output)?, copy_nearest)?;
            }),
            (_, DType::F32 | DType::Complex64) => self.interpolate::<f32>(cx, &mut output)?,
            _ => self.interpolate::<f64>(cx, &mut output)?,
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, _: &Infer, _: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(axis == 0, 0)
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        self.mode == Mode::Nearest
    }
}

const ADAPTERS: &[Adapter] = &[
    up(20, |cx| {
        let mode = cx.text("mode")?;
        cx.set("mode", mode.trim_start_matches("bi"));
        Ok(())
    }),
    down(20, |cx| {
        if cx.rank(&cx.input(0))? != 4 {
            return cx.lacks("form for a rank other than 4");
        }
        let mode = cx.text("mode")?;
        cx.set("mode", if mode == "nearest" { mode } else { format!("bi{mode}") }.as_str());
        Ok(())
    }),
];
