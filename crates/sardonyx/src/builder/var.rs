use std::{fmt, ops};

use sardonyx_graph as ir;
use sardonyx_ir::{Arg, Fact};
use sardonyx_tensor::{DType, Result, Tensor};

use super::Builder;
use crate::{Port, Type};

/// A value in a [`Builder`].
///
/// `+ - * /`, `& | ^`, `-x` and `!x` add the ONNX operators `Add`, `Sub`, `Mul`, `Div`, `And`, `Or`, `Xor`, `Neg`
/// and `Not`. Neither they nor the methods that give a `Var` can fail: the error is kept in the result, and comes
/// out wherever that is used.
#[derive(Clone)]
pub struct Var {
    pub(super) builder: Builder,
    pub(super) name: Result<String>,
}

/// What a node can take: a [`Var`], a [`Tensor`], an array of `i64`, a number, or [`Operand::ABSENT`].
#[derive(Clone, Debug)]
pub struct Operand(Source);

#[derive(Clone, Debug)]
enum Source {
    Var(Var),
    Other(Arg),
}

impl Operand {
    /// Leaves out an optional input.
    pub const ABSENT: Self = Self(Source::Other(Arg::Name(String::new())));

    pub(super) fn to_arg(&self, builder: &Builder) -> Result<Arg> {
        match &self.0 {
            Source::Var(var) => builder.name_of(var).map(|name| Arg::Name(name.into())),
            Source::Other(arg) => Ok(arg.clone()),
        }
    }
}

conversions! {
    Operand;
    Var: var => Source::Var(var);
    &Var: var => Source::Var(var.clone());
    Tensor: tensor => Source::Other(Arg::Constant(tensor));
    f32: number => Source::Other(Arg::Real(number.into()));
    f64: number => Source::Other(Arg::Real(number));
    i32: number => Source::Other(Arg::Integer(number.into()));
    i64: number => Source::Other(Arg::Integer(number));
}

impl<const N: usize> From<[i64; N]> for Operand {
    fn from(values: [i64; N]) -> Self {
        Tensor::vector(values.to_vec()).into()
    }
}

macro_rules! methods {
    ($($name:ident => $op_type:literal),*) => {$(
        #[doc = concat!("Adds `", $op_type, "`.")]
        #[must_use]
        pub fn $name(&self, other: impl Into<Operand>) -> Var {
            self.apply($op_type, &[self.into(), other.into()], Vec::new())
        }
    )*};
}

impl Var {
    /// Its name in the builder, or the error of the step that should have made it.
    pub fn name(&self) -> Result<&str> {
        self.name.as_deref().map_err(Clone::clone)
    }

    /// Its name, and what is known of its type and shape.
    pub fn port(&self) -> Result<Port> {
        let ty = self.builder.lock().fact(self.name()?)?.map(Fact::to_type);
        Ok(Port::new(self.name()?, ty.as_ref()))
    }

    /// What is known of its type and shape.
    pub fn ty(&self) -> Result<Type> {
        Ok(self.port()?.ty().clone())
    }

    /// The builder that it is in.
    pub fn builder(&self) -> &Builder {
        &self.builder
    }

    methods!(matmul => "MatMul", pow => "Pow", equal => "Equal", less => "Less", greater => "Greater");
    methods!(less_or_equal => "LessOrEqual", greater_or_equal => "GreaterOrEqual");

    /// Adds `Cast`.
    #[must_use]
    pub fn cast(&self, dtype: DType) -> Var {
        self.apply("Cast", &[self.into()], vec![ir::Attribute::new("to", dtype.into())])
    }

    fn apply(&self, op_type: &str, operands: &[Operand], attributes: Vec<ir::Attribute>) -> Var {
        let name = self
            .builder
            .args(operands)
            .and_then(|inputs| self.builder.lock().newest(op_type, &inputs, attributes));
        Var { builder: self.builder.clone(), name }
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $op_type:literal),*) => {$(
        operators!($Trait $method $op_type for Var, &Var);
    )*};
    ($Trait:ident $method:ident $op_type:literal for $($Var:ty),*) => {$(
        impl<T: Into<Operand>> ops::$Trait<T> for $Var {
            type Output = Var;

            fn $method(self, other: T) -> Var {
                self.apply($op_type, &[Var::clone(&self).into(), other.into()], Vec::new())
            }
        }
    )*};
}

operators!(Add add "Add", Sub sub "Sub", Mul mul "Mul", Div div "Div", BitAnd bitand "And", BitOr bitor "Or", BitXor bitxor "Xor");

/// With a number on the left.
macro_rules! reflected {
    ($($Trait:ident $method:ident),*) => {$(
        reflected!($Trait $method for f64: Var, f64: &Var, i64: Var, i64: &Var);
    )*};
    ($Trait:ident $method:ident for $($Number:ty: $Var:ty),*) => {$(
        impl ops::$Trait<$Var> for $Number {
            type Output = Var;

            fn $method(self, var: $Var) -> Var {
                var.apply(stringify!($Trait), &[self.into(), Var::clone(&var).into()], Vec::new())
            }
        }
    )*};
}

reflected!(Add add, Sub sub, Mul mul, Div div);

macro_rules! unary {
    ($($Trait:ident $method:ident for $Var:ty),*) => {$(
        impl ops::$Trait for $Var {
            type Output = Var;

            fn $method(self) -> Var {
                self.apply(stringify!($Trait), &[Var::clone(&self).into()], Vec::new())
            }
        }
    )*};
}

unary!(Neg neg for Var, Neg neg for &Var, Not not for Var, Not not for &Var);

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Var").field(&self.name).finish()
    }
}
