use sardonyx_graph::AttributeValue;
use sardonyx_tensor::{Result, Tensor, err};

/// What [`Node::attribute`](crate::Node::attribute) can give: `i64`, `f32`, `String`, `Vec<u8>` for a string
/// that is no text, [`Tensor`], or a `Vec` of any of those.
pub trait AttributeType: Sealed {}

pub trait Sealed: Sized {
    fn read(value: &AttributeValue) -> Result<Self>;
}

macro_rules! attribute_types {
    ($($type:ty, $wanted:literal: $variant:ident($value:ident) => $result:expr;)*) => {$(
        impl AttributeType for $type {}

        impl Sealed for $type {
            fn read(value: &AttributeValue) -> Result<Self> {
                match value {
                    AttributeValue::$variant($value) => $result,
                    other => Err(err!(Invalid, "it is {}, not {}", other.describe(), $wanted)),
                }
            }
        }
    )*};
}

attribute_types! {
    i64, "an integer": Int(value) => Ok(*value);
    f32, "a float": Float(value) => Ok(*value);
    String, "a string": String(bytes) => text(bytes);
    Vec<u8>, "a string": String(bytes) => Ok(bytes.clone());
    Tensor, "a tensor": Tensor(stored) => stored.weight.tensor();
    Vec<i64>, "a list of integers": Ints(values) => Ok(values.clone());
    Vec<f32>, "a list of floats": Floats(values) => Ok(values.clone());
    Vec<String>, "a list of strings": Strings(all) => all.iter().map(|bytes| text(bytes)).collect();
    Vec<Vec<u8>>, "a list of strings": Strings(all) => Ok(all.clone());
    Vec<Tensor>, "a list of tensors": Tensors(all) => all.iter().map(|stored| stored.weight.tensor()).collect();
}

fn text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| err!(Invalid, "it is not valid UTF-8"))
}
