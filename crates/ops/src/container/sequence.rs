use super::{items_of, only_element};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Sequence>("SequenceAt"),
    operator::<Sequence>("SequenceConstruct"),
    operator::<Sequence>("SequenceEmpty"),
    operator::<Sequence>("SequenceErase"),
    operator::<Sequence>("SequenceInsert"),
    operator::<Sequence>("SequenceLength"),
];

/// The operators that make, read and edit a sequence. A position counts from the end if it is negative.
#[derive(Clone, Debug, PartialEq)]
pub enum Sequence {
    Empty(DType),
    Construct,
    Length,
    At,
    /// Without a position, `Insert` and `Erase` work at the end.
    Insert,
    Erase,
}

impl Read for Sequence {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(match node.op_type() {
            "SequenceEmpty" => Self::Empty(node.dtype("dtype")?.unwrap_or(DType::F32)),
            "SequenceConstruct" => Self::Construct,
            "SequenceLength" => Self::Length,
            "SequenceAt" => Self::At,
            "SequenceInsert" => Self::Insert,
            _ => Self::Erase,
        })
    }
}

/// Resolves the position given by `input`. `last` is both the default and the highest valid position.
fn position(cx: &Run, input: usize, len: usize, last: Option<usize>) -> Result<usize> {
    let asked = cx.optional_ints(input)?.map(|all| only_element(&all, "position")).transpose()?;
    let asked = asked.unwrap_or(last.map_or(-1, |last| last as i64));
    let position = usize::try_from(if asked < 0 { asked.saturating_add(len as i64) } else { asked }).ok();
    position
        .filter(|&position| Some(position) <= last)
        .ok_or_else(|| err!(Invalid, "a sequence of {len} items has no position {asked}"))
}

/// The first input's items, which are copied unless it may be overwritten.
fn own_items(cx: &mut Run) -> Result<Vec<Value>> {
    if let Some(Value::Sequence(own)) = cx.take_overwritten() {
        return Ok(own.into_items());
    }
    let items = items_of(cx.value(0)?)?;
    ensure_memory(items.len(), size_of::<Value>())?;
    Ok(items.to_vec())
}

impl Op for Sequence {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let fact = match self {
            Self::Empty(dtype) => Fact::sequence_of(&Fact::tensor(*dtype, None)),
            Self::Construct => {
                let merge = |item: Fact, input: usize| item.merged(cx.fact(input)?);
                Fact::sequence_of(&(1..cx.input_count()).try_fold(cx.fact(0)?.clone(), merge)?)
            }
            Self::Length => Fact::tensor(DType::I64, Some(Dims::new())),
            Self::At => cx.fact(0)?.item()?,
            Self::Insert => Fact::sequence_of(&cx.fact(0)?.item()?.merged(cx.fact(1)?)?),
            Self::Erase => Fact::sequence_of(&cx.fact(0)?.item()?),
        };
        cx.set_fact(0, fact);
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let items = || items_of(cx.value(0)?);
        let edited = match self {
            Self::Length => return cx.set(0, Tensor::scalar(items()?.len() as i64)),
            Self::At => {
                let items = items()?;
                return cx.set(0, &items[position(cx, 1, items.len(), items.len().checked_sub(1))?]);
            }
            Self::Empty(_) => Vec::new(),
            Self::Construct => cx.values(0..cx.input_count())?,
            Self::Insert => {
                let mut items = own_items(cx)?;
                let (place, item) = (position(cx, 2, items.len(), Some(items.len()))?, cx.value(1)?);
                push_value(&mut items, item.clone())?;
                items[place..].rotate_right(1);
                items
            }
            Self::Erase => {
                let mut items = own_items(cx)?;
                items.remove(position(cx, 1, items.len(), items.len().checked_sub(1))?);
                items
            }
        };
        cx.set(0, Value::Sequence(sardonyx_tensor::Sequence::new(edited)))
    }

    fn overwrites(&self, _: &Infer, input: usize) -> bool {
        input == 0 && matches!(self, Self::Insert | Self::Erase)
    }

    fn name(&self) -> Cow<'static, str> {
        format!("Sequence{self:?}").into()
    }
}
