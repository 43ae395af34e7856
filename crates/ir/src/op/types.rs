//! Conversion between [`Fact`]s and the types that files declare.

use sardonyx_graph::{AxisSize, Symbol, TensorType, Type, TypeKind, ValueInfo};
use sardonyx_tensor::check_rank;

use crate::prelude::*;

/// What an input's declared type guarantees. With `trust_names`, axes of one name are taken to be equal.
pub fn declared_fact(input: &ValueInfo, trust_names: bool) -> Result<Fact> {
    let untyped = || err!(Invalid, "the model does not say what type its input {:?} has", input.name);
    let mut ty = input.ty.clone().ok_or_else(untyped)?;
    forget_item_shapes(&mut ty, false);
    let fact = Fact::of_type(&ty, trust_names).ok_or_else(untyped)?;
    let rank = fact.shape.as_ref().map_or(0, |shape| shape.len());
    check_rank(rank).map_err(|error| error.at(format_args!("its input {:?}", input.name)))?;
    Ok(fact)
}

/// The items of a sequence may differ in shape, whatever its type says.
fn forget_item_shapes(ty: &mut Type, is_item: bool) {
    match &mut ty.kind {
        TypeKind::Tensor(tensor) if is_item => tensor.shape = None,
        TypeKind::Sequence(item) => forget_item_shapes(item, true),
        TypeKind::Optional(inner) => forget_item_shapes(inner, is_item),
        _ => {}
    }
}

impl Fact {
    /// `None` if the type or its element type is unspecified.
    pub fn of_type(ty: &Type, trust_names: bool) -> Option<Self> {
        match &ty.kind {
            TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor) => {
                let size = |axis: &sardonyx_graph::Axis| match (axis.fixed(), axis.name()) {
                    (Some(size), _) => size.into(),
                    (_, Some(name)) if trust_names => Dim::named(name),
                    _ => Dim::Unknown,
                };
                Some(Self::tensor(
                    tensor.dtype?,
                    tensor.shape.as_ref().map(|shape| shape.iter().map(size).collect()),
                ))
            }
            TypeKind::Unspecified => None,
            _ => Some(Self::container(ty.clone())),
        }
    }

    /// The type to declare in a file. An axis gets a `dim_param` if its size is a formula of named dimensions.
    pub fn to_type(&self) -> Type {
        if let Some(container) = &self.container {
            return Type::clone(container);
        }
        let axis = |dim: &Dim| {
            let mut has_name = !dim.is_unknown();
            dim.visit_symbols(&mut |symbol| has_name &= matches!(symbol, Symbol::Named(_)));
            match (dim, dim.as_symbol()) {
                (Dim::Known(size), _) => AxisSize::Value(*size),
                (_, Some(Symbol::Named(name))) => AxisSize::Named(name.to_string()),
                _ if has_name => AxisSize::Named(dim.to_string()),
                _ => AxisSize::Unknown,
            }
        };
        let shape = self.shape.as_ref().map(|shape| shape.iter().map(|dim| axis(dim).into()).collect());
        TypeKind::Tensor(TensorType { dtype: Some(self.dtype), shape }).into()
    }

    /// The fact without its symbols and contents, so that it is valid in another program too.
    #[must_use]
    pub fn portable(&self) -> Self {
        let size = |size: &Dim| size.known().map_or(Dim::Unknown, Dim::Known);
        let shape = self.shape.as_ref().map(|shape| shape.iter().map(size).collect());
        Self { dtype: self.dtype, shape, contents: Contents::Unknown, container: self.container.clone() }
    }

    pub fn sequence_of(item: &Fact) -> Self {
        Self::container(TypeKind::Sequence(item.portable().to_type().into()).into())
    }

    pub fn optional_of(inner: &Fact) -> Self {
        Self::container(TypeKind::Optional(inner.unwrapped().portable().to_type().into()).into())
    }

    pub fn is_optional(&self) -> bool {
        self.container.as_ref().is_some_and(|container| matches!(container.kind, TypeKind::Optional(_)))
    }

    /// The fact of an optional's element. Any other fact is returned unchanged.
    #[must_use]
    pub fn unwrapped(&self) -> Self {
        match self.container.as_ref().map(|container| &container.kind) {
            Some(TypeKind::Optional(inner)) => Self::of_type(inner, false).unwrap_or_else(|| self.clone()),
            _ => self.clone(),
        }
    }

    /// The fact of a sequence's items. At run time, this is [`undetermined`].
    pub fn item(&self) -> Result<Self> {
        match self.unwrapped().container.as_ref().map(|container| &container.kind) {
            Some(TypeKind::Sequence(item)) => Self::of_type(item, false)
                .ok_or_else(|| err!(Invalid, "the type of its sequence's items is not declared")),
            Some(TypeKind::Unspecified) => Err(undetermined()),
            _ => bail!(Invalid, "it takes a sequence, not {}", self.to_type()),
        }
    }

    /// The join of two facts: what holds for a value that may be either. The result is [portable](Self::portable).
    pub fn merged(&self, other: &Self) -> Result<Self> {
        let kinds = [self, other].map(|fact| fact.container.as_ref().map(|container| &container.kind));
        match kinds {
            [None, None] if self.dtype == other.dtype => {
                let shapes =
                    self.shape.as_ref().zip(other.shape.as_ref()).filter(|(a, b)| a.len() == b.len());
                let common = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::Unknown };
                Ok(Self::tensor(self.dtype, shapes.map(|(a, b)| a.iter().zip(b).map(common).collect()))
                    .portable())
            }
            [Some(a), Some(b)] if a == b => Ok(self.clone()),
            [Some(TypeKind::Optional(_)), _] | [_, Some(TypeKind::Optional(_))]
                if self.is_unwrappable() && other.is_unwrappable() =>
            {
                Ok(Self::optional_of(&self.unwrapped().merged(&other.unwrapped())?))
            }
            [Some(TypeKind::Sequence(_)), Some(TypeKind::Sequence(_))] => {
                Ok(Self::sequence_of(&self.item()?.merged(&other.item()?)?))
            }
            [Some(TypeKind::Map { key: a, .. }), Some(TypeKind::Map { key: b, .. })] if a == b => {
                Ok(self.clone())
            }
            _ => bail!(Invalid, "one value cannot be both {} and {}", self.to_type(), other.to_type()),
        }
    }

    /// False for an optional whose element type is not declared.
    fn is_unwrappable(&self) -> bool {
        match self.container.as_ref().map(|container| &container.kind) {
            Some(TypeKind::Optional(inner)) => Self::of_type(inner, false).is_some(),
            _ => true,
        }
    }
}
