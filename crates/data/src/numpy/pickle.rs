//! Reads arrays and strings out of the pickle in which NumPy saves an array of objects.
//!
//! Nothing is executed. A call is only recorded, and only the few that rebuild an array mean anything.

use std::collections::HashMap;

use sardonyx_tensor::{Error, Result, Sequence, Tensor, Value, err};

use super::array::Description;

/// Objects refer to each other by their position in one list, so a cycle costs nothing.
type Id = usize;

enum Object<'a> {
    Int(i64),
    /// Bytes or text, which Python 2 does not tell apart.
    Data(&'a [u8]),
    /// A tuple or a list.
    Items(Vec<Id>),
    /// The name of a class or function, without its module.
    Global(&'a [u8]),
    Call {
        function: Id,
        arguments: Id,
        state: Option<Id>,
    },
    None,
}

#[derive(Default)]
struct Pickle<'a> {
    input: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

/// Gives a tensor for an array of strings, and a sequence for an array of arrays.
pub(super) fn read(bytes: &[u8]) -> Result<Value> {
    let mut pickle = Pickle { input: bytes, ..Pickle::default() };
    let root = pickle.parse().ok_or_else(refusal)?;
    let (description, data) = pickle.array(root).ok_or_else(refusal)?;
    let items = pickle.items(data).filter(|_| description.holds_objects()).ok_or_else(refusal)?;
    // An object may be listed many times, and must not make a small file large.
    let mut allowance = bytes.len().saturating_mul(1000);
    let mut charge = |len: usize| allowance.checked_sub(len).map(|left| allowance = left);
    let mut text = |&id: &Id| pickle.text(id).filter(|text| charge(text.len()).is_some()).map(str::to_owned);
    if let Some(strings) = items.iter().map(&mut text).collect() {
        return Ok(Tensor::from_strings(&description.shape, strings)?.into());
    }
    let arrays = items.iter().map(|&id| {
        let (description, data) = pickle.array(id).ok_or_else(refusal)?;
        let bytes = pickle.bytes(data).filter(|bytes| charge(bytes.len()).is_some()).ok_or_else(refusal)?;
        description.read(&bytes).map(Value::Tensor)
    });
    Ok(Value::Sequence(Sequence::new(arrays.collect::<Result<_>>()?)))
}

fn refusal() -> Error {
    err!(Format, "it holds pickled Python objects other than plain arrays and strings")
        .with_hint("pickles are never executed; save plain arrays with numpy.save or numpy.savez")
}

impl<'a> Pickle<'a> {
    /// Follows the opcodes of protocols 2 to 4 that NumPy's pickles use.
    fn parse(&mut self) -> Option<Id> {
        loop {
            let object = match self.number(1)? as u8 {
                b'.' => return self.stack.pop(),
                b'N' => Object::None,
                code @ (0x88 | 0x89) => Object::Int((code == 0x88).into()),
                b'K' => Object::Int(self.number(1)? as i64),
                b'M' => Object::Int(self.number(2)? as i64),
                b'J' => Object::Int((self.number(4)? as i32).into()),
                0x8a => Object::Int(self.number(1).and_then(|len| self.number(len as usize))? as i64),
                b'U' | b'C' | 0x8c => Object::Data(self.counted(1)?),
                b'T' | b'B' | b'X' => Object::Data(self.counted(4)?),
                0x8d | 0x8e => Object::Data(self.counted(8)?),
                b')' | b']' => Object::Items(Vec::new()),
                code @ 0x85..=0x87 => Object::Items(self.pop_many(usize::from(code - 0x84))?),
                b't' => Object::Items(self.pop_marked()?),
                b'c' => Object::Global(self.line().and_then(|_module| self.line())?),
                0x93 => Object::Global(self.pop_many(2).and_then(|names| self.data(names[1]))?),
                b'R' => {
                    let (arguments, function) = (self.stack.pop()?, self.stack.pop()?);
                    Object::Call { function, arguments, state: None }
                }
                code => {
                    self.update(code)?;
                    continue;
                }
            };
            self.stack.push(self.objects.len());
            self.objects.push(object);
        }
    }

    /// Follows an opcode that makes no object.
    fn update(&mut self, code: u8) -> Option<()> {
        match code {
            0x80 => _ = self.number(1)?,
            0x95 => _ = self.number(8)?,
            b'(' => self.marks.push(self.stack.len()),
            0x94 => _ = self.memo.insert(self.memo.len() as u64, *self.stack.last()?),
            b'q' | b'r' => {
                let key = self.number(if code == b'q' { 1 } else { 4 })?;
                self.memo.insert(key, *self.stack.last()?);
            }
            b'h' | b'j' => {
                let key = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
            }
            b'a' | b'e' | b'b' => {
                let added = if code == b'e' { self.pop_marked()? } else { self.pop_many(1)? };
                match (&mut self.objects[*self.stack.last()?], code) {
                    (Object::Call { state, .. }, b'b') => *state = Some(added[0]),
                    (Object::Items(items), b'a' | b'e') => items.extend(added),
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.input.split_off(..len)
    }

    fn number(&mut self, len: usize) -> Option<u64> {
        Some(self.take(len)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn counted(&mut self, prefix_len: usize) -> Option<&'a [u8]> {
        let len = self.number(prefix_len)?;
        self.take(len.try_into().ok()?)
    }

    fn line(&mut self) -> Option<&'a [u8]> {
        self.take(self.input.iter().position(|&byte| byte == b'\n')? + 1)?.strip_suffix(b"\n")
    }

    fn pop_many(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_marked(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.pop_many(self.stack.len().checked_sub(mark)?)
    }

    fn int(&self, id: Id) -> Option<i64> {
        if let Object::Int(value) = self.objects[id] { Some(value) } else { None }
    }

    fn data(&self, id: Id) -> Option<&'a [u8]> {
        if let Object::Data(bytes) = self.objects[id] { Some(bytes) } else { None }
    }

    fn text(&self, id: Id) -> Option<&'a str> {
        str::from_utf8(self.data(id)?).ok()
    }

    fn items(&self, id: Id) -> Option<&[Id]> {
        if let Object::Items(items) = &self.objects[id] { Some(items) } else { None }
    }

    /// The arguments and the state of a call to the function of this name.
    fn call(&self, id: Id, name: &[u8]) -> Option<(&[Id], &[Id])> {
        let Object::Call { function, arguments, state } = self.objects[id] else { return None };
        matches!(self.objects[function], Object::Global(called) if called == name).then_some(())?;
        Some((self.items(arguments)?, state.and_then(|state| self.items(state)).unwrap_or_default()))
    }

    /// Bytes, which Python 3 writes for Python 2 as a call that encodes text as Latin-1.
    fn bytes(&self, id: Id) -> Option<Vec<u8>> {
        match self.call(id, b"encode") {
            Some((arguments, _)) => {
                self.text(*arguments.first()?)?.chars().map(|c| c.try_into().ok()).collect()
            }
            None => self.data(id).map(<[u8]>::to_vec),
        }
    }

    /// An array's description, and the object that holds its elements.
    fn array(&self, id: Id) -> Option<(Description, Id)> {
        let (_, &[_version, shape, dtype, fortran_order, data]) = self.call(id, b"_reconstruct")? else {
            return None;
        };
        let (&[code, ..], &[_version, byte_order, ..]) = self.call(dtype, b"dtype")? else { return None };
        let sizes = self.items(shape)?.iter().map(|&size| self.int(size)?.try_into().ok());
        let description = Description {
            descr: [self.text(byte_order)?, self.text(code)?].concat(),
            shape: sizes.collect::<Option<_>>()?,
            fortran_order: self.int(fortran_order)? != 0,
        };
        Some((description, data))
    }
}
