use std::fmt;

/// The broad family of an element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeClass {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    String,
}

macro_rules! element_types {
    ($($variant:ident = $code:literal, $name:literal, $onnx:literal, $bits:literal, $class:ident;)*) => {
        /// The type of a tensor's elements: all those of the ONNX standard.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum DType {
            $($variant = $code,)*
        }

        impl DType {
            /// Every type, in the order of its code.
            pub const ALL: &[DType] = &[$(DType::$variant,)*];

            /// The name that NumPy or ml_dtypes gives it, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(DType::$variant => $name,)*
                }
            }

            /// The name that the ONNX specification gives it, such as `float`.
            pub const fn onnx_name(self) -> &'static str {
                match self {
                    $(DType::$variant => $onnx,)*
                }
            }

            /// The bits of one element in a file. Zero for strings.
            #[inline]
            pub const fn bits(self) -> usize {
                match self {
                    $(DType::$variant => $bits,)*
                }
            }

            #[inline]
            pub const fn class(self) -> TypeClass {
                match self {
                    $(DType::$variant => TypeClass::$class,)*
                }
            }
        }
    };
}

element_types! {
    F32 = 1, "float32", "float", 32, Float;
    U8 = 2, "uint8", "uint8", 8, Unsigned;
    I8 = 3, "int8", "int8", 8, Signed;
    U16 = 4, "uint16", "uint16", 16, Unsigned;
    I16 = 5, "int16", "int16", 16, Signed;
    I32 = 6, "int32", "int32", 32, Signed;
    I64 = 7, "int64", "int64", 64, Signed;
    String = 8, "string", "string", 0, String;
    Bool = 9, "bool", "bool", 8, Bool;
    F16 = 10, "float16", "float16", 16, Float;
    F64 = 11, "float64", "double", 64, Float;
    U32 = 12, "uint32", "uint32", 32, Unsigned;
    U64 = 13, "uint64", "uint64", 64, Unsigned;
    Complex64 = 14, "complex64", "complex64", 64, Complex;
    Complex128 = 15, "complex128", "complex128", 128, Complex;
    BF16 = 16, "bfloat16", "bfloat16", 16, Float;
    F8E4M3Fn = 17, "float8_e4m3fn", "float8e4m3fn", 8, Float;
    F8E4M3Fnuz = 18, "float8_e4m3fnuz", "float8e4m3fnuz", 8, Float;
    F8E5M2 = 19, "float8_e5m2", "float8e5m2", 8, Float;
    F8E5M2Fnuz = 20, "float8_e5m2fnuz", "float8e5m2fnuz", 8, Float;
    U4 = 21, "uint4", "uint4", 4, Unsigned;
    I4 = 22, "int4", "int4", 4, Signed;
    F4E2M1 = 23, "float4_e2m1fn", "float4e2m1", 4, Float;
    F8E8M0 = 24, "float8_e8m0fnu", "float8e8m0", 8, Float;
    U2 = 25, "uint2", "uint2", 2, Unsigned;
    I2 = 26, "int2", "int2", 2, Signed;
    F6E2M3 = 27, "float6_e2m3fn", "float6e2m3", 6, Float;
    F6E3M2 = 28, "float6_e3m2fn", "float6e3m2", 6, Float;
}

impl DType {
    /// The type that has this number in `TensorProto.DataType`.
    pub fn from_code(code: i64) -> Option<Self> {
        Self::ALL.get(usize::try_from(code).ok()?.checked_sub(1)?).copied()
    }

    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Its number in `TensorProto.DataType`.
    pub const fn code(self) -> i32 {
        self as i32
    }

    /// The bytes of one element in memory. Zero for strings.
    ///
    /// A type narrower than a byte keeps its bits at the low end of one, and the rest are zero.
    #[inline]
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.class(), TypeClass::Float)
    }

    /// Whether it is float16 or bfloat16.
    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), TypeClass::Signed | TypeClass::Unsigned)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_names_round_trip() {
        for &dtype in DType::ALL {
            assert_eq!(DType::from_code(dtype.code().into()), Some(dtype));
            assert_eq!(DType::from_name(dtype.name()), Some(dtype));
        }
        assert_eq!([0, -1, 29].map(DType::from_code), [None; 3]);
    }
}
