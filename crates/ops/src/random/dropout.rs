use super::generator::Generator;
use crate::generate::ConstantOfShape;
use crate::prelude::*;
use crate::shape::Shape;
use sardonyx_kernels::cast::cast;

pub(crate) const OPERATORS: &[Operator] = &[composite("Dropout", dropout)
    .adapters(ADAPTERS)
    .gradient(backward)
    .save_for_backward(add_second_output)
    .with_properties(Properties::IS_RANDOM)];

const RATIO: usize = 1;
const IS_TRAINING: usize = 2;

/// Inputs: the data, and optionally the ratio and `training_mode`. Outside training, Dropout is the identity.
fn dropout(node: &mut NodeReader) -> Result<Lowering> {
    if let Some(ratio) = node.float("ratio")? {
        node.supply_input(RATIO, Tensor::scalar(ratio));
    }
    if node.version() < 7 && !node.flag("is_test", false)? {
        node.supply_input(IS_TRAINING, Tensor::scalar(true));
    }
    let generator = Generator::new(node.int("seed")?);
    let has_mask = node.has_output(1);
    // Before opset 10 the mask has the type of the data.
    let mask_is_bool = node.version() >= 10;
    lowering(move |to, inputs| {
        let data = inputs.get(0)?;
        let mut outputs: Values = smallvec![data];
        if inputs.optional(IS_TRAINING).is_some_and(|flag| to.fact(flag).scalar() != Some(0.0)) {
            outputs = to.add_all(RandomDropout(generator), inputs.0.clone())?;
        } else if has_mask {
            let shape = to.add(Shape::default(), [data])?;
            outputs.push(to.add(ConstantOfShape { value: Tensor::scalar(true) }, [shape])?);
        }
        if has_mask && !mask_is_bool {
            outputs[1] = to.cast(outputs[1], to.dtype(data))?;
        }
        Ok(outputs)
    })
}

/// The primitive op for a Dropout whose `training_mode` is not known to be false.
#[derive(Clone, Debug, PartialEq)]
struct RandomDropout(Generator);

impl Op for RandomDropout {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(1, DType::Bool);
        cx.check_one_element(RATIO, "its ratio")?;
        cx.check_one_element(IS_TRAINING, "its training mode")?;
        cx.set_shape(0, cx.shape(0)?)?;
        cx.set_shape(1, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let ratio = match cx.optional(RATIO) {
            _ if cx.input(IS_TRAINING)?.bytes() == [0] => 0.0,
            Some(ratio) => ratio.cast(DType::F64)?.as_slice()?[0],
            None => 0.5,
        };
        ensure!((0.0..1.0).contains(&ratio), "its ratio is {ratio}, but must be at least 0 and under 1");
        let mut mask = cx.allocate(1)?;
        if ratio == 0.0 {
            mask.bytes_mut()?.fill(1);
            cx.set_view(0)?;
            return cx.set(1, mask);
        }
        let (mut wide, mut output) = (cx.input(0)?.cast(DType::F64)?, cx.allocate(0)?);
        let mut draws = Scratch::new(mask.len())?;
        self.0.with_stream(|stream| stream.uniform(cx.cpu.isa, &mut draws));
        mask.bytes_mut()?
            .iter_mut()
            .zip(&*draws)
            .for_each(|(is_kept, &draw)| *is_kept = (draw >= ratio).into());
        for (x, is_kept) in wide.as_mut_slice::<f64>()?.iter_mut().zip(mask.bytes()) {
            *x *= f64::from(*is_kept) / (1.0 - ratio);
        }
        cast(cx.cpu, &wide, Rounding::default(), &mut output)?;
        cx.set_all([output, mask])
    }

    fn output_count(&self) -> usize {
        2
    }

    fn is_pure(&self) -> bool {
        false
    }
}

const ADAPTERS: &[Adapter] = &[
    up(7, |cx| {
        if cx.int("is_test")? == 0 {
            return cx.lacks("way to train");
        }
        cx.discard("is_test")
    }),
    up(10, dropout_mask),
    down(10, dropout_mask),
    up(12, |cx| {
        cx.set_input(1, Tensor::scalar(cx.float("ratio")?))?;
        cx.discard("ratio")
    }),
    down(12, dropout_in_inference),
];

/// Before opset 10, the mask has the type of the data.
fn dropout_mask(cx: &mut Rewrite) -> Result<()> {
    if cx.node.output(1).is_none() {
        return Ok(());
    }
    let dtype = if cx.next_opset < 10 { DType::Bool } else { cx.dtype(&cx.input(0))? };
    replace_without_dropout(cx, dtype)
}

fn replace_without_dropout(cx: &mut Rewrite, mask: DType) -> Result<()> {
    let (x, kept) = (cx.input(0), Tensor::vector(vec![true]).cast(mask)?);
    let mask = op!(cx, ConstantOfShape(op!(cx, Shape(x))?; value = kept))?;
    cx.replace_with([x, mask])
}

fn dropout_in_inference(cx: &mut Rewrite) -> Result<()> {
    let number = |index: usize| cx.fact(&cx.input(index)).and_then(Fact::scalar);
    let (ratio, trains) = (number(1), cx.has_input(2) && number(2) != Some(0.0));
    if trains && ratio != Some(0.0) {
        return cx.lacks("way to train");
    }
    // Older versions do not say what the mask is outside training.
    if cx.node.output(1).is_some() {
        return replace_without_dropout(cx, DType::Bool);
    }
    ratio.into_iter().for_each(|ratio| cx.set("ratio", ratio as f32));
    cx.remove("seed");
    cx.node.inputs.truncate(1);
    Ok(())
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (x, _, g) = cx.input_output_and_grad()?;
    cx.set_grad(0, |cx| {
        let Some(is_training) = cx.node.input(2) else { return Ok(g) };
        let ratio = cx.node.input(1).map_or_else(|| cx.constant(Tensor::scalar(0.5)), String::from);
        let dtype = cx.dtype(x)?;
        let dropped = op!(cx, Where(is_training, cx.cast(&ratio, dtype)?, 0.0))?;
        op!(cx, Where(cx.output(1), op!(cx, Div(g, op!(cx, Sub(1.0, dropped))?))?, 0.0))
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn changes_nothing_unless_it_trains() {
        let data = || vector([1f32, 2.]);
        let cases = [
            (node("Dropout", 6).with("is_test", 1), vector([1f32, 1.])),
            (node("Dropout", 7).with("ratio", 0.3), vector([1f32, 1.])),
            (node("Dropout", 22), vector([true, true])),
        ];
        for (case, mask) in cases {
            assert_eq!(case.outputs(2).run([data()]).unwrap(), [data().into(), mask.into()]);
        }
    }

    #[test]
    fn training_drops_and_rescales() {
        let case = node("Dropout", 13).with("seed", 0).outputs(2);
        let inputs = |ratio: f32| [vector([2f32, 2., 4., 2.]), Tensor::scalar(ratio), Tensor::scalar(true)];
        // NumPy draws 0.549, 0.715, 0.603 and 0.545 from this seed.
        assert_close(&case.output(inputs(0.6)), &vector([0f32, 5., 10., 0.]));
        case.fails(inputs(1.0), "its ratio is 1");
    }
}
