use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use sardonyx_tensor::{DType, Result, Tensor};

use crate::{AxisSize, Type};

/// A stored tensor, whose elements may still be in a file. Cloning shares them.
#[derive(Clone, Debug)]
pub enum Weight {
    Loaded(Tensor),
    Deferred(Arc<dyn WeightSource>),
}

/// The source of a lazily loaded weight.
pub trait WeightSource: Debug + Send + Sync {
    fn dtype(&self) -> DType;

    /// A shape that `element_count` accepts.
    fn shape(&self) -> &[usize];

    /// Reads the elements, without caching them. Fails if their file has changed.
    fn read(&self) -> Result<Tensor>;

    /// The source, if it is external data whose rows can be read by themselves.
    fn by_rows(&self) -> Option<&dyn RowSource> {
        None
    }
}

/// A weight that can be read a part at a time.
pub trait RowSource: Sync {
    /// Reads a range of the first axis. Fails if the file has changed.
    fn read_rows(&self, rows: Range<usize>) -> Result<Tensor>;
}

/// Compares weights by address, so clones are equal. It keeps the weight alive, so the address is not reused.
#[derive(Clone, Debug)]
pub struct WeightIdentity(Weight);

impl WeightIdentity {
    fn key(&self) -> (usize, DType, &[usize]) {
        let address = match &self.0 {
            Weight::Loaded(tensor) if tensor.dtype() == DType::String => {
                tensor.as_strings().map_or(0, |all| all.as_ptr().addr())
            }
            Weight::Loaded(tensor) => tensor.bytes().as_ptr().addr(),
            Weight::Deferred(source) => Arc::as_ptr(source).addr(),
        };
        (address, self.0.dtype(), self.0.shape())
    }
}

impl PartialEq for WeightIdentity {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for WeightIdentity {}

impl Hash for WeightIdentity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Weight {
    pub fn identity(&self) -> WeightIdentity {
        WeightIdentity(self.clone())
    }

    pub fn dtype(&self) -> DType {
        match self {
            Weight::Loaded(tensor) => tensor.dtype(),
            Weight::Deferred(source) => source.dtype(),
        }
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Weight::Loaded(tensor) => tensor.shape(),
            Weight::Deferred(source) => source.shape(),
        }
    }

    pub fn ty(&self) -> Type {
        let axis = |&size: &usize| size.try_into().map_or(AxisSize::Unknown, AxisSize::Value).into();
        Type::tensor(self.dtype(), Some(self.shape().iter().map(axis).collect()))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// The size of the elements in a file. A string counts as 8 bytes.
    pub fn byte_count(&self) -> usize {
        let bits = if self.dtype() == DType::String { 64 } else { self.dtype().bits() };
        self.len().saturating_mul(bits).div_ceil(8)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn tensor(&self) -> Result<Tensor> {
        match self {
            Weight::Loaded(tensor) => Ok(tensor.clone()),
            Weight::Deferred(source) => source.read(),
        }
    }
}

impl From<Tensor> for Weight {
    fn from(tensor: Tensor) -> Self {
        Weight::Loaded(tensor)
    }
}

/// Compares the elements, loading them if necessary. An unreadable weight is unequal to every weight.
impl PartialEq for Weight {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype(), self.shape()) == (other.dtype(), other.shape())
            && matches!((self.tensor(), other.tensor()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }
}
