use super::{Aspect, Coordinates, Filter, Method, Nearest, Resize, gradient, versions};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    resize("Resize").adapters(versions::RESIZE).gradient(|cx| cx.set_grad(0, gradient::input_grad)),
    resize("Upsample").adapters(versions::UPSAMPLE),
];

const fn resize(name: &'static str) -> Operator {
    operator::<AnyResize>(name)
        .quirk(versions::scales_to_the_same_shape)
        .settings_from(1)
        .with_properties(Properties::IS_SIZED_BY_FLOATS)
}

pub struct AnyResize {
    pub resize: Resize,
    /// Before opset 11 there is no `roi` or `sizes`, and the scales are the second input.
    is_early: bool,
}

#[derive(Clone, Copy)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

impl Read for AnyResize {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let is_early = node.version() < 11;
        if node.op_type() == "Upsample" && node.version() < 9 {
            let scales = read_scales(node)?;
            node.supply_input(1, Tensor::vector(scales));
        }
        let last_mode = if is_early { ("bilinear", Mode::Linear) } else { ("cubic", Mode::Cubic) };
        let mode = node.choice("mode", &[("nearest", Mode::Nearest), ("linear", Mode::Linear), last_mode])?;
        let roundings = [
            ("round_prefer_floor", Nearest::HalfDown),
            ("round_prefer_ceil", Nearest::HalfUp),
            ("floor", Nearest::Floor),
            ("ceil", Nearest::Ceil),
        ];
        let rounding = if is_early { Nearest::ByDirection } else { node.choice("nearest_mode", &roundings)? };
        let cubic = Filter {
            cubic: Some(node.float("cubic_coeff_a")?.unwrap_or(-0.75)),
            antialias: node.flag("antialias", false)?,
            exclude_outside: node.flag("exclude_outside", false)?,
        };
        let aspects = [
            ("stretch", Aspect::Stretch),
            ("not_larger", Aspect::NotLarger),
            ("not_smaller", Aspect::NotSmaller),
        ];
        let resize = Resize {
            method: match mode {
                Mode::Nearest => Method::Nearest(rounding),
                Mode::Linear => Method::Interpolate(Filter { cubic: None, ..cubic }),
                Mode::Cubic => Method::Interpolate(cubic),
            },
            coordinates: if is_early { Coordinates::Asymmetric } else { read_coordinates(node)? },
            axes: node.ints("axes")?.filter(|axes| !axes.is_empty()).map(Ints::from),
            aspect: node.choice("keep_aspect_ratio_policy", &aspects)?,
            extrapolation: node.float("extrapolation_value")?.unwrap_or(0.0),
        };
        Ok(Self { resize, is_early })
    }
}

fn read_scales(node: &mut NodeReader) -> Result<Vec<f32>> {
    if node.version() > 1 {
        return Ok(node.required("scales", NodeReader::floats)?.to_vec());
    }
    let height = node.required("height_scale", NodeReader::float)?;
    Ok(vec![1.0, 1.0, height, node.required("width_scale", NodeReader::float)?])
}

fn read_coordinates(node: &mut NodeReader) -> Result<Coordinates> {
    use Coordinates::*;
    let choices = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PytorchHalfPixel),
        // The standard dropped this mode at opset 13, but converters still emit it.
        ("tf_half_pixel_for_nn", TensorflowHalfPixel),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_crop_and_resize", Crop),
    ];
    node.choice("coordinate_transformation_mode", &choices)
}

impl Lower for AnyResize {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let mut inputs = inputs.0.clone();
        if self.is_early {
            inputs.insert(super::REGION, None);
        }
        Ok(smallvec![to.add(self.resize, inputs)?])
    }
}
