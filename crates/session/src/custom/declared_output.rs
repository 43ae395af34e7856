//! The types that a custom shape rule is given and returns, and the check of the kernel's results against them.

use itertools::Itertools;
use sardonyx_graph::{self as ir, Dims, TypeKind, fits};
use sardonyx_ir::Fact;
use sardonyx_tensor::{Result, Tensor, Value, bail, err};

use super::Operands;
use crate::{Dim, Type};

/// An input and one of its axes.
type Place = (usize, usize);

/// The symbolic sizes of a node's inputs, each with the first input and axis that has it.
#[derive(Default)]
pub struct InputDims(Vec<(ir::Dim, Place)>);

fn label((input, axis): Place) -> String {
    format!("input{input}_axis{axis}")
}

impl InputDims {
    pub fn type_of(&mut self, input: usize, fact: &Fact) -> Type {
        let Some(shape) = fact.shape.as_ref().filter(|_| fact.container.is_none()) else {
            return Type(fact.to_type());
        };
        let dims = shape.iter().enumerate().map(|(axis, size)| match size.size() {
            Some(size @ 1..) => Dim::Fixed(size),
            // In a type, 0 stands for any size, so an empty axis is given a name too.
            _ => Dim::Named(label(self.first_place(size, (input, axis)))),
        });
        Type::tensor(fact.dtype, dims)
    }

    fn first_place(&mut self, size: &ir::Dim, place: Place) -> Place {
        let earlier =
            self.0.iter().find(|(other, _)| other == size && !size.is_unknown()).map(|&(_, first)| first);
        earlier.unwrap_or_else(|| {
            self.0.push((size.clone(), place));
            place
        })
    }

    pub fn declare(&self, Type(ty): Type) -> Result<DeclaredOutput> {
        if !is_complete(&ty) {
            bail!(Invalid, "its shape rule gave the type {ty}, which does not say what the elements are");
        }
        let axes = ty.shape().unwrap_or_default();
        let places = || self.0.iter().map(|&(_, place)| place);
        let sources =
            axes.iter().map(|axis| places().find(|&place| axis.name() == Some(&label(place)))).collect();
        Ok(DeclaredOutput { ty, sources })
    }
}

fn is_complete(ty: &ir::Type) -> bool {
    match &ty.kind {
        TypeKind::Tensor(tensor) => tensor.dtype.is_some(),
        TypeKind::Sequence(item) | TypeKind::Optional(item) => is_complete(item),
        TypeKind::Map { key, value } => key.is_some() && is_complete(value),
        _ => false,
    }
}

/// The type of one output.
#[derive(Debug, PartialEq)]
pub struct DeclaredOutput {
    ty: ir::Type,
    /// For each axis of a tensor, the input axis that has the same size, if any.
    sources: Vec<Option<Place>>,
}

impl DeclaredOutput {
    pub fn fact(&self, size_of: impl Fn(usize, usize) -> Option<ir::Dim>) -> Fact {
        let mut fact = Fact::of_type(&self.ty, false).unwrap_or_else(|| Fact::container(self.ty.clone()));
        for (size, source) in fact.shape.iter_mut().flat_map(Dims::as_mut_slice).zip(&self.sources) {
            if let Some(copied) = source.and_then(|(input, axis)| size_of(input, axis)) {
                *size = copied;
            }
        }
        fact
    }

    pub fn check(&self, value: &Value, inputs: &Operands<Value>) -> Result<()> {
        let size_of = |input: usize, axis: usize| {
            inputs.optional(input)?.as_tensor().ok()?.shape().get(axis).map(|&size| size.into())
        };
        let fact = self.fact(size_of);
        let has_sizes = |tensor: &Tensor| {
            let mut sizes = fact.shape.iter().flatten().zip(tensor.shape());
            sizes.all(|(promised, &size)| promised.size().is_none_or(|promised| promised == size))
        };
        if conforms(value, &self.ty) && value.as_tensor().map_or(true, has_sizes) {
            return Ok(());
        }
        let promised = match &fact.shape {
            Some(shape) => format!("{}{}", fact.dtype, ir::ShowDims(shape)),
            None => self.ty.to_string(),
        };
        Err(err!(Invalid, "its kernel gave {}, but its shape rule promised {promised}", describe(value))
            .with_hint(
                "fix the kernel or the rule; a rule gives Dim::Unknown for a size that it cannot predict",
            ))
    }
}

fn conforms(value: &Value, ty: &ir::Type) -> bool {
    match (&ty.kind, value) {
        (TypeKind::Tensor(ty), Value::Tensor(tensor)) => {
            ty.dtype == Some(tensor.dtype())
                && ty.shape.as_deref().is_none_or(|axes| fits(tensor.shape(), axes))
        }
        (TypeKind::Optional(_), Value::None) => true,
        (TypeKind::Optional(item), _) => conforms(value, item),
        (TypeKind::Sequence(item), Value::Sequence(sequence)) => {
            sequence.items().iter().all(|value| conforms(value, item))
        }
        (TypeKind::Map { key, value }, Value::Map(map)) => {
            *key == Some(map.keys().dtype())
                && value.as_tensor().and_then(|value| value.dtype) == Some(map.values().dtype())
        }
        _ => false,
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Tensor(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
        Value::Map(map) => format!("map<{}, {}>", map.keys().dtype(), map.values().dtype()),
        Value::Sequence(sequence) => {
            format!("sequence<{}>", sequence.items().iter().map(describe).dedup().join(" or "))
        }
        other => other.describe().into(),
    }
}
