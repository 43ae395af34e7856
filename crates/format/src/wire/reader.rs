use std::borrow::Cow;
use std::ops::Range;

use sardonyx_tensor::{Error, Limit, Result, err};

use super::WireType;
use crate::file::reserve;
use crate::open_file::OpenFile;

/// The size of the read buffer. It is small, because a read often runs into a weight that is then skipped.
const WINDOW: usize = 16 << 10;

/// Each level of subgraph nests three messages: a graph, a node and an attribute.
const MESSAGES_PER_LEVEL: usize = 3;

/// Further levels of messages, for the model itself and the types in the innermost graph.
const OTHER_MESSAGES: usize = 16;

const LONGEST_VARINT: usize = 10;

/// Positions in the input.
pub(crate) type Span = Range<u64>;

/// A field's tag, which its value follows.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub number: u64,
    wire_type: WireType,
    start: u64,
}

/// Reads messages from memory, or from a file through a small window.
pub(crate) struct Reader<'a> {
    file: Option<&'a OpenFile>,
    window: Cow<'a, [u8]>,
    window_start: u64,
    position: u64,
    /// Where the message that is being read ends.
    limit: u64,
    len: u64,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        let len = bytes.len() as u64;
        Self { file: None, window: bytes.into(), window_start: 0, position: 0, limit: len, len, depth: 0 }
    }

    pub fn of_file(file: &'a OpenFile) -> Self {
        Self { file: Some(file), limit: file.len(), len: file.len(), ..Self::of_bytes(&[]) }
    }

    /// The next field of the current message.
    #[inline]
    pub fn field(&mut self) -> Result<Option<Field>> {
        let start = self.position;
        if start >= self.limit {
            return Ok(None);
        }
        let key = self.varint()?;
        let wire_type = match key & 7 {
            _ if key < 8 => return Err(damaged(start)),
            0 => WireType::Varint,
            1 => WireType::Fixed64,
            2 => WireType::Delimited,
            5 => WireType::Fixed32,
            _ => return Err(damaged(start)),
        };
        Ok(Some(Field { number: key >> 3, wire_type, start }))
    }

    #[inline]
    pub fn int(&mut self, field: Field) -> Result<i64> {
        expect(field, WireType::Varint)?;
        Ok(self.varint()? as i64)
    }

    #[inline]
    pub fn float(&mut self, field: Field) -> Result<f32> {
        expect(field, WireType::Fixed32)?;
        self.fixed_float()
    }

    #[inline]
    pub fn bytes(&mut self, field: Field) -> Result<Vec<u8>> {
        expect(field, WireType::Delimited)?;
        let (span, mut bytes) = (self.skip(field)?, Vec::new());
        self.append(span, &mut bytes)?;
        Ok(bytes)
    }

    #[inline]
    pub fn string(&mut self, field: Field) -> Result<String> {
        String::from_utf8(self.bytes(field)?)
            .map_err(|_| err!(Format, "the text at byte {} is not UTF-8", field.start))
    }

    /// Adds the values of a repeated field: packed ones, or as many single ones as follow each other.
    pub fn ints(&mut self, field: Field, values: &mut Vec<i64>) -> Result<()> {
        let span = self.repeated(field, WireType::Varint)?;
        self.varints(span, |value| push(values, value as i64))?;
        self.run(field.number, WireType::Varint, values, |bytes| {
            decode_varint(bytes).map(|(value, len)| (value as i64, len))
        })
    }

    /// As [`ints`](Self::ints), for floats.
    pub fn floats(&mut self, field: Field, values: &mut Vec<f32>) -> Result<()> {
        let span = self.repeated(field, WireType::Fixed32)?;
        self.within(span, |reader| {
            while reader.position < reader.limit {
                push(values, reader.fixed_float()?)?;
            }
            Ok(())
        })?;
        self.run(field.number, WireType::Fixed32, values, |bytes| {
            bytes.first_chunk().map(|bytes| (f32::from_le_bytes(*bytes), 4))
        })
    }

    /// Takes the single values of one field that come next in the window. Attributes are not packed,
    /// and those of a tree ensemble have hundreds of thousands of entries.
    #[inline]
    fn run<T>(
        &mut self,
        number: u64,
        wire_type: WireType,
        values: &mut Vec<T>,
        decode: impl Fn(&[u8]) -> Option<(T, usize)>,
    ) -> Result<()> {
        let Ok(key @ ..0x80) = u8::try_from(number << 3 | wire_type as u64) else { return Ok(()) };
        let end = self.limit.min(self.window_start + self.window.len() as u64);
        let available = end.saturating_sub(self.position);
        let mut rest = self.view(self.position, available as usize)?;
        while let Some((value, len)) = rest.strip_prefix(&[key]).and_then(&decode) {
            push(values, value)?;
            rest = &rest[1 + len..];
        }
        self.position += available - rest.len() as u64;
        Ok(())
    }

    /// Skips one occurrence of a repeated field, and gives the span of its values.
    #[inline]
    pub fn repeated(&mut self, field: Field, element: WireType) -> Result<Span> {
        if field.wire_type != element {
            expect(field, WireType::Delimited)?;
        }
        self.skip(field)
    }

    /// Lets `read` take the fields of a nested message.
    #[inline]
    pub fn message<T>(&mut self, field: Field, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        expect(field, WireType::Delimited)?;
        if self.depth >= MESSAGES_PER_LEVEL * Limit::Nesting.get() + OTHER_MESSAGES {
            return Err(Limit::Nesting.exceeded("its graphs or types are nested too deep"));
        }
        let span = self.skip(field)?;
        self.depth += 1;
        let result = self.within(span, read);
        self.depth -= 1;
        result
    }

    /// Skips a field, and gives the span of its value.
    #[inline]
    pub fn skip(&mut self, field: Field) -> Result<Span> {
        let len = match field.wire_type {
            WireType::Varint => {
                let start = self.position;
                self.varint()?;
                return Ok(start..self.position);
            }
            WireType::Fixed64 => 8,
            WireType::Delimited => self.varint()?,
            WireType::Fixed32 => 4,
        };
        self.advance(len)
    }

    /// Copies a whole field, with its tag, to `kept`.
    pub fn keep(&mut self, field: Field, kept: &mut Vec<u8>) -> Result<()> {
        self.position = field.start;
        self.varint()?;
        let end = self.skip(field)?.end;
        self.append(field.start..end, kept)
    }

    /// Visits the varints that fill a span.
    #[inline]
    pub fn varints(&mut self, span: Span, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
        self.within(span, |reader| {
            while reader.position < reader.limit {
                visit(reader.varint()?)?;
            }
            Ok(())
        })
    }

    /// Fills `target` from the offset `start`. A long read bypasses the buffer.
    #[inline]
    pub fn copy(&mut self, start: u64, target: &mut [u8]) -> Result<()> {
        match self.file {
            Some(file) if target.len() > WINDOW => file.read_at(start, target)?,
            _ => target.copy_from_slice(self.view(start, target.len())?),
        }
        Ok(())
    }

    #[inline]
    fn append(&mut self, span: Span, bytes: &mut Vec<u8>) -> Result<()> {
        let (old_len, more) = (bytes.len(), span_len(&span));
        reserve(bytes, more)?;
        bytes.resize(old_len + more, 0);
        self.copy(span.start, &mut bytes[old_len..])
    }

    #[inline]
    fn within<T>(&mut self, span: Span, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = (self.position, self.limit);
        (self.position, self.limit) = (span.start, span.end);
        let result = read(self);
        (self.position, self.limit) = outer;
        result
    }

    #[inline]
    fn fixed_float(&mut self) -> Result<f32> {
        let (span, mut bytes) = (self.advance(4)?, [0; 4]);
        self.copy(span.start, &mut bytes)?;
        Ok(f32::from_le_bytes(bytes))
    }

    #[inline]
    fn varint(&mut self) -> Result<u64> {
        let available = (self.limit - self.position).min(LONGEST_VARINT as u64);
        match decode_varint(self.view(self.position, available as usize)?) {
            Some((value, len)) => {
                self.position += len as u64;
                Ok(value)
            }
            None if available == LONGEST_VARINT as u64 => Err(damaged(self.position)),
            None => Err(self.overrun(available + 1)),
        }
    }

    #[inline]
    fn advance(&mut self, len: u64) -> Result<Span> {
        if len > self.limit - self.position {
            return Err(self.overrun(len));
        }
        self.position += len;
        Ok(self.position - len..self.position)
    }

    /// Bytes that lie within the input, and are no more than a window if it is a file.
    #[inline]
    fn view(&mut self, start: u64, len: usize) -> Result<&[u8]> {
        if start < self.window_start || start + len as u64 > self.window_start + self.window.len() as u64 {
            self.move_window(start)?;
        }
        Ok(&self.window[(start - self.window_start) as usize..][..len])
    }

    #[cold]
    fn move_window(&mut self, start: u64) -> Result<()> {
        let file = self.file.ok_or_else(|| damaged(start))?;
        let window = self.window.to_mut();
        window.resize(span_len(&(start..self.len)).min(WINDOW), 0);
        self.window_start = start;
        file.read_at(start, window)
    }

    #[cold]
    fn overrun(&self, wanted: u64) -> Error {
        if self.depth > 0 {
            return damaged(self.position);
        }
        let needed = self.position.saturating_add(wanted);
        err!(Format, "it is cut off: it has {} bytes, but its contents need at least {needed}", self.len)
            .with_hint("the download or copy was interrupted; fetch the file again")
    }
}

/// The varint at the start of `bytes`, and its length.
#[inline]
fn decode_varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let (mut value, mut len) = (0, 0);
    while len < LONGEST_VARINT {
        let byte = *bytes.get(len)?;
        value |= u64::from(byte & 0x7f) << (7 * len);
        len += 1;
        if byte < 0x80 {
            return Some((value, len));
        }
    }
    None
}

#[inline]
fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    if values.len() == values.capacity() {
        reserve(values, 1)?;
    }
    values.push(value);
    Ok(())
}

/// Saturates on a 32-bit machine, where allocating it then fails.
#[inline]
fn span_len(span: &Span) -> usize {
    usize::try_from(span.end - span.start).unwrap_or(usize::MAX)
}

#[inline]
fn expect(field: Field, wire_type: WireType) -> Result<()> {
    if field.wire_type == wire_type { Ok(()) } else { Err(damaged(field.start)) }
}

#[cold]
fn damaged(position: u64) -> Error {
    err!(Format, "it is damaged or in another format: byte {position} makes no sense as ONNX data")
}
