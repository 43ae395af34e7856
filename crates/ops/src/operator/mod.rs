//! [`Operator`]: the registry record of one ONNX operator.
//!
//! Each operator's file lists its records in a constant `OPERATORS`, which the build script gathers. The passes name
//! few operators: they [`find`] a node's record and ask it.

mod backward;
mod peephole;
mod properties;
mod quantization;
mod read;
mod registry;
mod rewrite;

pub use backward::{Backward, Gradient, add_second_output};
pub use peephole::{Match, Simplification, idempotent, involution};
pub use properties::{AxisTest, Properties, is_listed_axis, mixes_all_but_batch, mixes_nothing, settings};
pub use quantization::{Quantization, WeightKind, WeightUse, Window};
pub use read::{Lowering, NodeReader, Read, Reader, lowering, lowering_in_f32, parse};
pub use registry::{all, find, find_for};
pub use rewrite::{Adapter, Direction, Rewrite, Rule, axes_from_front, axis_from_front, down, up};

use crate::prelude::*;
use crate::schema::Schema;

pub const MICROSOFT: &str = "com.microsoft";
pub const ML: &str = "ai.onnx.ml";

/// Says how a node departs from the standard, where sardonyx follows ONNX Runtime.
pub type Quirk = fn(&dyn Writer, &Node) -> Option<&'static str>;

/// Adds to a node the extra outputs that its gradient needs.
pub type SaveForBackward = fn(&mut dyn Writer, &mut Node) -> Result<()>;

/// Edits a node that relies on a [`Quirk`], so that every engine reads it alike.
#[derive(Clone, Copy)]
pub struct Standardization {
    /// A test that needs no shape inference, so that most models skip the pass.
    pub may_apply: fn(&Node) -> bool,
    /// Returns whether it changed the node.
    pub apply: fn(&mut Rewrite) -> Result<bool>,
}

/// One operator, at all its versions. Only the name and the reader are required.
#[derive(Clone, Copy)]
pub struct Operator {
    pub domain: &'static str,
    pub name: &'static str,
    pub reader: Reader,
    /// The operator's schemas, if the generated schema table lacks them.
    pub schemas: &'static [Schema],
    /// The version adapters, which `convert` applies where two versions differ by more than their schemas show.
    pub adapters: &'static [Adapter],
    pub gradient: Gradient,
    pub save_for_backward: Option<SaveForBackward>,
    /// The peephole rules that `simplify` tries on a node, in order.
    pub simplifications: &'static [Simplification],
    pub quirk: Option<Quirk>,
    pub standardization: Option<Standardization>,
    pub properties: Properties,
    /// Inputs from this one on are settings, such as scales, and are not trained.
    pub first_setting: usize,
    /// Tests whether the operator mixes elements along an axis. By default it mixes along its attribute `axis`.
    pub mixes: Option<AxisTest>,
    pub quantization: Quantization,
}

/// An operator of the default domain, whose nodes `T` reads.
pub const fn operator<T: Read + Lower + 'static>(name: &'static str) -> Operator {
    composite(name, |node| Ok(Box::new(T::read(node)?)))
}

/// A primitive op that has no attributes.
pub const fn plain<T: Op + Default>(name: &'static str) -> Operator {
    composite(name, |_| Ok(Box::new(T::default())))
}

/// An operator that needs no type of its own: `reader` reads the attributes, and returns a [`lowering`] to other ops.
pub const fn composite(name: &'static str, reader: Reader) -> Operator {
    Operator {
        domain: "",
        name,
        reader,
        schemas: &[],
        adapters: &[],
        gradient: Gradient::OfLowering,
        save_for_backward: None,
        simplifications: &[],
        quirk: None,
        standardization: None,
        properties: Properties::empty(),
        first_setting: usize::MAX,
        mixes: None,
        quantization: Quantization::None,
    }
}

macro_rules! setters {
    ($($method:ident($($argument:ident: $type:ty),*) => $field:ident: $value:expr;)*) => {
        impl Operator {$(
            #[must_use]
            pub const fn $method(self, $($argument: $type),*) -> Self {
                Self { $field: $value, ..self }
            }
        )*}
    };
}

setters! {
    named(name: &'static str) => name: name;
    in_domain(domain: &'static str) => domain: domain;
    schemas(versions: &'static [Schema]) => schemas: versions;
    adapters(adapters: &'static [Adapter]) => adapters: adapters;
    gradient(rule: fn(&mut Backward) -> Result<()>) => gradient: Gradient::Rule(rule);
    gradient_of(decomposition: Rule) => gradient: Gradient::OfDecomposition(decomposition);
    zero_gradient() => gradient: Gradient::Zero;
    save_for_backward(save: SaveForBackward) => save_for_backward: Some(save);
    simplifications(rules: &'static [Simplification]) => simplifications: rules;
    quirk(describe: Quirk) => quirk: Some(describe);
    standardization(may_apply: fn(&Node) -> bool, apply: fn(&mut Rewrite) -> Result<bool>) =>
        standardization: Some(Standardization { may_apply, apply });
    settings_from(input: usize) => first_setting: input;
    mixes(test: AxisTest) => mixes: Some(test);
    quantization(part: Quantization) => quantization: part;
}

impl Operator {
    /// Adds properties to the record.
    #[must_use]
    pub const fn with_properties(self, properties: Properties) -> Self {
        Self { properties: self.properties.union(properties), ..self }
    }
}
