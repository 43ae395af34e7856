//! Formal parameters and attributes of a schema, and the short constructors that the generated table uses.

use sardonyx_graph::{AttributeValue, Type, TypeKind};

use crate::prelude::*;

/// An input or output of an operator.
#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub arity: Arity,
    /// The type constraint: parameters with the same nonzero group must have the same type.
    pub group: u8,
    /// Four sets of 32 bits, in each of which bit N allows the element type with code N: in a tensor, a
    /// sequence, an optional, and an optional sequence. Bit 0 allows other values, such as maps.
    pub(super) types: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Required,
    Optional,
    Variadic,
}

#[derive(Debug)]
pub struct Attribute {
    pub name: &'static str,
    /// The attribute's type, as a number of `AttributeProto.AttributeType`.
    pub type_code: i32,
    pub presence: Presence,
}

/// Whether an attribute is required, and otherwise its default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Needed,
    /// Optional, with no default or with a list as its default.
    Free,
    Int(i64),
    Float(f32),
    Text(&'static str),
}

impl Attribute {
    pub fn default(&self) -> Option<AttributeValue> {
        match self.presence {
            Presence::Needed | Presence::Free => None,
            Presence::Int(value) => Some(value.into()),
            Presence::Float(value) => Some(value.into()),
            Presence::Text(value) => Some(value.into()),
        }
    }
}

impl Parameter {
    /// Whether the parameter accepts tensors of this element type.
    pub fn allows(&self, dtype: DType) -> bool {
        self.types >> dtype.code() & 1 == 1
    }

    /// Whether the parameter accepts a value. Undeclared parts of a container's type are assumed to fit.
    pub fn accepts(&self, fact: &Fact) -> bool {
        fact.container.as_deref().map_or(self.allows(fact.dtype), |ty| self.accepts_in(ty, 0))
    }

    fn accepts_in(&self, ty: &Type, shift: u32) -> bool {
        let dtypes = (self.types >> shift) as u32;
        match (&ty.kind, shift) {
            (TypeKind::Tensor(tensor), _) => {
                tensor.dtype.map_or(dtypes > 1, |dtype| dtypes >> dtype.code() & 1 == 1)
            }
            (TypeKind::Sequence(item), 0 | 64) => self.accepts_in(item, shift + 32),
            (TypeKind::Optional(inner), 0) => self.accepts_in(inner, 64),
            (TypeKind::Unspecified, _) => true,
            _ => self.types & 1 == 1,
        }
    }

    /// The lenient check for execution: a parameter that accepts some container accepts any.
    pub(super) fn check(&self, fact: &Fact, version: i64) -> Result<()> {
        let takes_containers = self.types & 1 == 1 || self.types >> 32 != 0;
        let found = match &fact.container {
            Some(container) if !takes_containers => container.to_string(),
            None if !self.allows(fact.dtype) => fact.dtype.to_string(),
            _ => return Ok(()),
        };
        let allowed: Vec<_> =
            DType::ALL.iter().filter(|&&dtype| self.allows(dtype)).map(|dtype| dtype.name()).collect();
        let error =
            err!(Invalid, "its input {} is {found}, which version {version} does not take", self.name);
        Err(if allowed.is_empty() {
            error
        } else {
            error.with_detail(format!("it takes: {}", allowed.join(", ")))
        })
    }
}

pub const fn one(name: &'static str, group: u8, types: u128) -> Parameter {
    Parameter { name, arity: Arity::Required, group, types }
}

pub const fn opt(name: &'static str, group: u8, types: u128) -> Parameter {
    Parameter { name, arity: Arity::Optional, group, types }
}

pub const fn many(name: &'static str, group: u8, types: u128) -> Parameter {
    Parameter { name, arity: Arity::Variadic, group, types }
}

pub const fn attr(name: &'static str, type_code: i32, presence: Presence) -> Attribute {
    Attribute { name, type_code, presence }
}
