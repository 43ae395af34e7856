//! Types as a file declares them.

use std::fmt;

use sardonyx_tensor::DType;

/// The declared type of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: TypeKind,
    /// What the value stands for, such as `IMAGE`.
    pub denotation: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeKind {
    Tensor(TensorType),
    SparseTensor(TensorType),
    Sequence(Box<Type>),
    Optional(Box<Type>),
    Map {
        key: Option<DType>,
        value: Box<Type>,
    },
    Opaque {
        domain: String,
        name: String,
    },
    /// The file has a `TypeProto`, but it is empty.
    Unspecified,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TensorType {
    pub dtype: Option<DType>,
    /// `None` if the rank is unknown.
    pub shape: Option<Vec<Axis>>,
}

/// One axis of a declared shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    pub size: AxisSize,
    /// What the axis stands for, such as `DATA_CHANNEL`.
    pub denotation: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AxisSize {
    /// A `dim_value`. Files may use 0 and -1 for an unknown size: see [`Axis::fixed`].
    Value(i64),
    /// A `dim_param`, which is only a label: it may look like a formula and be wrong, or stand for two sizes.
    Named(String),
    Unknown,
}

impl Type {
    pub fn tensor(dtype: DType, shape: Option<Vec<Axis>>) -> Self {
        TypeKind::Tensor(TensorType { dtype: Some(dtype), shape }).into()
    }

    /// The tensor type itself, or the one nested in a sequence, optional or map.
    pub fn innermost_mut(&mut self) -> Option<&mut TensorType> {
        match &mut self.kind {
            TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor) => Some(tensor),
            TypeKind::Sequence(item) | TypeKind::Optional(item) | TypeKind::Map { value: item, .. } => {
                item.innermost_mut()
            }
            _ => None,
        }
    }

    /// The axes of the [innermost](Self::innermost_mut) tensor type.
    pub fn axes_mut(&mut self) -> impl Iterator<Item = &mut Axis> {
        self.innermost_mut().into_iter().flat_map(|tensor| tensor.shape.iter_mut().flatten())
    }

    pub fn shape(&self) -> Option<&[Axis]> {
        self.as_tensor()?.shape.as_deref()
    }

    pub fn as_tensor(&self) -> Option<&TensorType> {
        match &self.kind {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Self {
        Self { kind, denotation: String::new() }
    }
}

impl Axis {
    /// The static size, if any. Real files write 0 and -1 for a dynamic axis.
    pub fn fixed(&self) -> Option<usize> {
        match self.size {
            AxisSize::Value(size @ 1..) => size.try_into().ok(),
            _ => None,
        }
    }

    pub fn name(&self) -> Option<&str> {
        match &self.size {
            AxisSize::Named(name) if !name.is_empty() => Some(name),
            _ => None,
        }
    }
}

impl From<AxisSize> for Axis {
    fn from(size: AxisSize) -> Self {
        Self { size, denotation: String::new() }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.fixed(), self.name()) {
            (Some(size), _) => write!(f, "{size}"),
            (_, Some(name)) => write!(f, "{}", name.escape_debug()),
            _ => f.write_str("?"),
        }
    }
}

/// Prints `float32[batch, 3]`, or `float32[...]` when the rank is unknown.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.dtype.map_or("?", DType::name))?;
        match &self.shape {
            Some(shape) => crate::ShowDims(shape).fmt(f),
            None => f.write_str("[...]"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            TypeKind::Tensor(tensor) => tensor.fmt(f),
            TypeKind::SparseTensor(tensor) => write!(f, "sparse<{tensor}>"),
            TypeKind::Sequence(item) => write!(f, "sequence<{item}>"),
            TypeKind::Optional(item) => write!(f, "optional<{item}>"),
            TypeKind::Map { key, value } => write!(f, "map<{}, {value}>", key.map_or("?", DType::name)),
            TypeKind::Opaque { domain, name } => {
                write!(f, "opaque<{}:{}>", domain.escape_debug(), name.escape_debug())
            }
            TypeKind::Unspecified => f.write_str("?"),
        }
    }
}

/// Whether a shape has the declared rank, and the declared size on every fixed axis.
#[inline]
pub fn fits(shape: &[usize], declared: &[Axis]) -> bool {
    shape.len() == declared.len()
        && std::iter::zip(shape, declared).all(|(&size, axis)| axis.fixed().is_none_or(|fixed| fixed == size))
}
