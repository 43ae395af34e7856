use sardonyx_graph::Type;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Optional>("Optional"),
    operator::<Optional>("OptionalGetElement")
        .adapters(&[down(18, |cx| if is_plain(cx) { cx.replace_with([cx.input(0)]) } else { Ok(()) })]),
    operator::<Optional>("OptionalHasElement").adapters(HAS_ELEMENT),
];

/// The operators on optionals. At run time, a non-empty optional is represented by its element.
#[derive(Clone, Debug, PartialEq)]
pub enum Optional {
    Empty(Type),
    Wrap,
    HasElement,
    GetElement,
}

impl Read for Optional {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(match (node.op_type(), node.attribute("type")) {
            ("OptionalHasElement", _) => Self::HasElement,
            ("OptionalGetElement", _) => Self::GetElement,
            _ if node.has_input(0) => Self::Wrap,
            (_, Some(AttributeValue::Type(ty))) => Self::Empty(Type::clone(ty)),
            _ => bail!(Invalid, "it needs an input, or else a type"),
        })
    }
}

impl Op for Optional {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let fact = match self {
            Self::Empty(ty) => Fact::optional_of(
                &Fact::of_type(ty, false).ok_or_else(|| err!(Invalid, "its type says too little"))?,
            ),
            Self::Wrap => Fact::optional_of(cx.fact(0)?),
            Self::HasElement => Fact::tensor(DType::Bool, Some(Dims::new())),
            Self::GetElement => Fact { contents: Contents::Unknown, ..cx.fact(0)?.unwrapped() },
        };
        cx.set_fact(0, fact);
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let held = cx.value(0).ok().filter(|value| !matches!(value, Value::None));
        match (self, held) {
            (Self::HasElement, _) => cx.set(0, Tensor::scalar(held.is_some())),
            (Self::GetElement, None) => bail!(Invalid, "its optional is empty"),
            _ => cx.set(0, held.unwrap_or(&Value::None)),
        }
    }
}

const HAS_ELEMENT: &[Adapter] = &[down(18, |cx| {
    if cx.node.input(0).is_some() && !is_plain(cx) {
        return Ok(());
    }
    let has_element = Tensor::scalar(cx.node.input(0).is_some());
    let answer = cx.constant(has_element);
    cx.replace_with([answer])
})];

/// Whether the input is known not to be an optional. Versions before 18 accept only optionals.
fn is_plain(cx: &Rewrite) -> bool {
    cx.fact(&cx.input(0)).is_some_and(|fact| !fact.is_optional())
}
