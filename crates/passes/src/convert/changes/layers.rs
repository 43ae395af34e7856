//! The layers of networks, and those of classical models.

use super::{Change, Rewrite, down, up};
use crate::prelude::*;

pub(super) const CHANGES: &[Change] =
    &[
        up(7, "BatchNormalization", |cx| {
            if cx.int("is_test")? != 0 && cx.node.named_outputs().count() > 1 {
                return cx.lacks("statistics outside training");
            }
            cx.remove("is_test");
            Ok(())
        }),
        up(14, "BatchNormalization", |cx| match cx.node.named_outputs().count() {
            ..=1 => Ok(()),
            _ => cx.lacks("such outputs in training"),
        }),
        up(13, "MeanVarianceNormalization", spell_out_axes),
        down(29, "MeanVarianceNormalization", spell_out_axes),
        up(21, "GroupNormalization", |cx| cx.lacks("scale for each group")),
        down(21, "GroupNormalization", |cx| cx.lacks("scale for each channel")),
        up(7, "Dropout", |cx| {
            if cx.int("is_test")? == 0 {
                return cx.lacks("way to train");
            }
            cx.remove("is_test");
            Ok(())
        }),
        up(10, "Dropout", dropout_mask),
        down(10, "Dropout", dropout_mask),
        up(12, "Dropout", |cx| {
            cx.set_input(1, Tensor::scalar(cx.float("ratio")?))?;
            cx.remove("ratio");
            Ok(())
        }),
        down(12, "Dropout", dropout_in_inference),
        down(11, "Gemm", |cx| {
            if cx.node.input(2).is_some() {
                return Ok(());
            }
            // Adding this zero changes nothing, not even the sign of another.
            cx.remove("beta");
            cx.set_input(2, -0.0)
        }),
        down(29, "Gemm", |cx| {
            if cx.rank(&cx.input(0))? == 2 { Ok(()) } else { cx.lacks("A of a rank other than 2") }
        }),
        up(7, "GRU LSTM RNN", |cx| {
            cx.remove("output_sequence");
            Ok(())
        }),
        down(14, "GRU LSTM RNN", with_time_first),
        down(24, "Attention", mask_of_full_length),
        up(2, "LabelEncoder", label_encoder),
    ];

/// The standard's own definition of version 13 fails without them.
fn spell_out_axes(cx: &mut Rewrite) -> Result<()> {
    let axes = cx.list("axes").unwrap_or(vec![0, 2, 3]);
    cx.set("axes", axes);
    Ok(())
}

/// Before opset 10, the mask has the type of the data.
fn dropout_mask(cx: &mut Rewrite) -> Result<()> {
    if cx.node.output(1).is_none() {
        return Ok(());
    }
    let dtype = if cx.opset < 10 { DType::Bool } else { cx.dtype(&cx.input(0))? };
    give_without_dropout(cx, dtype)
}

fn give_without_dropout(cx: &mut Rewrite, mask: DType) -> Result<()> {
    let (x, kept) = (cx.input(0), Tensor::vector(vec![true]).cast(mask)?);
    let mask = op!(cx, ConstantOfShape(op!(cx, Shape(x))?; value = kept))?;
    cx.give([x, mask])
}

fn dropout_in_inference(cx: &mut Rewrite) -> Result<()> {
    let number = |index: usize| cx.fact(&cx.input(index)).and_then(Fact::scalar);
    let (ratio, trains) = (number(1), cx.has_input(2) && number(2) != Some(0.0));
    if trains && ratio != Some(0.0) {
        return cx.lacks("way to train");
    }
    // Older versions do not say what the mask is outside training.
    if cx.node.output(1).is_some() {
        return give_without_dropout(cx, DType::Bool);
    }
    ratio.into_iter().for_each(|ratio| cx.set("ratio", ratio as f32));
    cx.remove("seed");
    cx.node.inputs.truncate(1);
    Ok(())
}

fn with_time_first(cx: &mut Rewrite) -> Result<()> {
    if cx.int("layout")? == 0 {
        return Ok(());
    }
    cx.remove("layout");
    // The data, and the first states.
    for index in [0, 5, 6] {
        if cx.node.input(index).is_some() {
            let swapped = op!(cx, Transpose(cx.input(index); perm = vec![1i64, 0, 2]))?;
            cx.set_input(index, swapped)?;
        }
    }
    let mut outputs = cx.emit()?;
    for (index, output) in outputs.iter_mut().enumerate().filter(|(_, output)| !output.is_empty()) {
        let order: Vec<i64> = if index == 0 { vec![2, 0, 1, 3] } else { vec![1, 0, 2] };
        *output = op!(cx, Transpose(output.as_str(); perm = order))?;
    }
    cx.give(outputs)
}

/// Since opset 24, a mask that is shorter than the keys hides the rest.
fn mask_of_full_length(cx: &mut Rewrite) -> Result<()> {
    let from_end =
        |input: usize, place: usize| cx.dims(&cx.input(input)).ok()?.iter().nth_back(place).cloned();
    let (Some(own), Some(keys)) = (from_end(3, 0), from_end(1, 1)) else { return Ok(()) };
    let all = keys + from_end(4, 1).unwrap_or(Dim::ZERO);
    let is_short = own.equals(&all) == Some(false) || (own == Dim::ONE && all != Dim::ONE);
    if is_short { cx.lacks("mask that is shorter than the keys") } else { Ok(()) }
}

/// The first version maps between a list of strings and their positions.
fn label_encoder(cx: &mut Rewrite) -> Result<()> {
    let Some(AttributeValue::Strings(classes)) = cx.node.remove_attribute("classes_strings") else {
        bail!(Invalid, "it lacks the attribute \"classes_strings\"")
    };
    let (positions, strings, unused) = match cx.dtype(&cx.input(0))? {
        DType::String => ("values_int64s", "keys_strings", "default_string"),
        _ => ("keys_int64s", "values_strings", "default_int64"),
    };
    cx.set(positions, signed(0..classes.len()));
    cx.set(strings, AttributeValue::Strings(classes));
    cx.remove(unused);
    Ok(())
}
