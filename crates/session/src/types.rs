//! The declared types of a model's values. These wrap the types of the `graph` crate, which are not stable.

use std::fmt;

use sardonyx_graph as ir;
use sardonyx_tensor::DType;

/// A value's name and type. It prints as `input float32[batch, 3, 224, 224]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    name: String,
    ty: Type,
}

/// The type of a value, as far as it is known. It prints as `float32[batch, 3]` or `sequence<int64[?]>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type(#[doc(hidden)] pub ir::Type);

/// The outermost layer of a [`Type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeKind {
    /// A dense array.
    Tensor,
    /// An array of which only some elements are listed.
    SparseTensor,
    /// A list of values of the [`item`](Type::item) type.
    Sequence,
    /// A value of the [`item`](Type::item) type, or nothing.
    Optional,
    /// Values of the [`item`](Type::item) type by [`key`](Type::key).
    Map,
    /// The model does not say, or names a type that only its producer knows.
    Unknown,
}

/// The size of one axis of a [`Type`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// A size that varies, and has a label such as `batch`.
    Named(String),
    /// A size that varies, and has no label.
    Unknown,
}

impl Dim {
    #[doc(hidden)]
    pub fn into_size(self) -> ir::AxisSize {
        match self {
            Dim::Fixed(size) => ir::AxisSize::Value(size.try_into().unwrap_or(i64::MAX)),
            Dim::Named(name) => ir::AxisSize::Named(name),
            Dim::Unknown => ir::AxisSize::Unknown,
        }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl Port {
    #[doc(hidden)]
    pub fn new(name: &str, ty: Option<&ir::Type>) -> Self {
        Self { name: name.to_owned(), ty: Type(ty.cloned().unwrap_or(ir::TypeKind::Unspecified.into())) }
    }

    /// A name and a type together.
    pub fn named(name: &str, ty: Type) -> Self {
        Self { name: name.to_owned(), ty }
    }

    #[doc(hidden)]
    pub fn list<'a>(values: impl IntoIterator<Item = &'a ir::ValueInfo>) -> Vec<Self> {
        values.into_iter().map(|value| Self::new(&value.name, value.ty.as_ref())).collect()
    }

    /// The name by which it is fed or fetched.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its whole type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Short for [`Type::dtype`].
    pub fn dtype(&self) -> Option<DType> {
        self.ty.dtype()
    }

    /// Short for [`Type::shape`].
    pub fn shape(&self) -> Option<Vec<Dim>> {
        self.ty.shape()
    }
}

impl Type {
    /// A tensor with these axes. As in a file, a size of 0 stands for any.
    pub fn tensor(dtype: DType, shape: impl IntoIterator<Item = Dim>) -> Self {
        Self(ir::Type::tensor(dtype, Some(shape.into_iter().map(|dim| dim.into_size().into()).collect())))
    }

    /// A tensor with any number of axes.
    pub fn unranked(dtype: DType) -> Self {
        Self(ir::Type::tensor(dtype, None))
    }

    /// A list of values of this type.
    pub fn sequence(item: Type) -> Self {
        Self(ir::TypeKind::Sequence(item.0.into()).into())
    }

    /// A value of this type, or nothing.
    pub fn optional(item: Type) -> Self {
        Self(ir::TypeKind::Optional(item.0.into()).into())
    }

    /// Scalars by key.
    pub fn map(key: DType, value: DType) -> Self {
        Self(ir::TypeKind::Map { key: Some(key), value: Self::tensor(value, []).0.into() }.into())
    }

    /// Whether it is a tensor, a sequence or something else.
    pub fn kind(&self) -> TypeKind {
        match self.0.kind {
            ir::TypeKind::Tensor(_) => TypeKind::Tensor,
            ir::TypeKind::SparseTensor(_) => TypeKind::SparseTensor,
            ir::TypeKind::Sequence(_) => TypeKind::Sequence,
            ir::TypeKind::Optional(_) => TypeKind::Optional,
            ir::TypeKind::Map { .. } => TypeKind::Map,
            _ => TypeKind::Unknown,
        }
    }

    /// The element type, if it is a tensor and that is known.
    pub fn dtype(&self) -> Option<DType> {
        self.as_tensor()?.dtype
    }

    /// The axes, if it is a tensor and their number is known.
    pub fn shape(&self) -> Option<Vec<Dim>> {
        let dim = |axis: &ir::Axis| match (axis.fixed(), axis.name()) {
            (Some(size), _) => Dim::Fixed(size),
            (_, Some(name)) => Dim::Named(name.to_owned()),
            _ => Dim::Unknown,
        };
        Some(self.as_tensor()?.shape.as_ref()?.iter().map(dim).collect())
    }

    /// What each axis stands for, such as `DATA_BATCH`. Most models leave these empty.
    pub fn denotations(&self) -> Vec<&str> {
        self.0.shape().unwrap_or_default().iter().map(|axis| axis.denotation.as_str()).collect()
    }

    /// What a sequence, an optional or a map holds.
    pub fn item(&self) -> Option<Type> {
        use ir::TypeKind::{Map, Optional, Sequence};
        match &self.0.kind {
            Sequence(item) | Optional(item) | Map { value: item, .. } => Some(Type((**item).clone())),
            _ => None,
        }
    }

    /// The type of a map's keys.
    pub fn key(&self) -> Option<DType> {
        if let ir::TypeKind::Map { key, .. } = self.0.kind { key } else { None }
    }

    fn as_tensor(&self) -> Option<&ir::TensorType> {
        match &self.0.kind {
            ir::TypeKind::Tensor(tensor) | ir::TypeKind::SparseTensor(tensor) => Some(tensor),
            _ => None,
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name.escape_debug(), self.ty)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
