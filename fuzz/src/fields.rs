//! Changes one field of a protobuf message and keeps the lengths around it right, which changing bytes seldom does.

use fastrand::Rng;

const NUMBERS: &[i64] = &[
    0,
    0,
    1,
    1,
    2,
    3,
    4,
    7,
    -1,
    -1,
    -2,
    -3,
    17,
    65,
    1000,
    1 << 16,
    1 << 31,
    1 << 40,
    1 << 62,
    i64::MAX,
    i64::MIN,
];

const FLOATS: &[f32] = &[0.0, -1.0, 0.5, 1e-30, 1e9, 3e38, f32::INFINITY, f32::NAN];

#[derive(Clone)]
enum Payload {
    Number(u64),
    Fixed(Vec<u8>),
    Bytes(Vec<u8>),
    Message(Vec<Field>),
}

/// With its key.
type Field = (u64, Payload);

/// `None` if the file is no message.
pub fn mutate_field(file: &[u8], seed: u64) -> Option<Vec<u8>> {
    let (mut fields, mut rng) = (parse(file, 0)?, Rng::with_seed(seed));
    let mut all = Vec::new();
    list(&fields, &mut all);
    let (chosen, old) = rng.choice(all.iter().enumerate())?;
    let alike: Vec<_> = all.iter().filter(|other| other.0 == old.0).collect();
    let new = match rng.u8(..10) {
        0 => Vec::new(),
        1 => vec![(*old).clone(); 2],
        2 | 3 => vec![(**rng.choice(alike)?).clone()],
        _ => vec![(old.0, changed(&old.1, &mut rng))],
    };
    replace(&mut fields, &mut (chosen + 1), &new);
    Some(encode(&fields))
}

fn changed(payload: &Payload, rng: &mut Rng) -> Payload {
    let (number, float) = (NUMBERS[rng.usize(..NUMBERS.len())], FLOATS[rng.usize(..FLOATS.len())]);
    let overwritten = |bytes: &[u8], rng: &mut Rng| {
        let as_integer = bytes.len().is_multiple_of(8) && rng.u8(..3) > 0;
        let word = if as_integer { &number.to_le_bytes()[..] } else { &float.to_le_bytes()[..] };
        let mut bytes = bytes.to_vec();
        rng.choice(bytes.chunks_exact_mut(word.len())).into_iter().for_each(|old| old.copy_from_slice(word));
        bytes
    };
    match payload {
        // Small numbers are also element types and opsets.
        Payload::Number(_) => Payload::Number(if rng.bool() { number as u64 } else { rng.u64(..30) }),
        Payload::Fixed(bytes) => Payload::Fixed(overwritten(bytes, rng)),
        Payload::Bytes(bytes) => Payload::Bytes(overwritten(bytes, rng)),
        Payload::Message(fields) => {
            let mut fields = fields.clone();
            rng.shuffle(&mut fields);
            Payload::Message(fields)
        }
    }
}

fn list<'a>(fields: &'a [Field], all: &mut Vec<&'a Field>) {
    for field in fields {
        all.push(field);
        if let Payload::Message(inner) = &field.1 {
            list(inner, all);
        }
    }
}

/// Counts down in the order of [`list`], and replaces the field at which it reaches zero.
fn replace(fields: &mut Vec<Field>, countdown: &mut usize, new: &[Field]) {
    for index in 0..fields.len() {
        *countdown -= 1;
        if *countdown == 0 {
            fields.splice(index..=index, new.iter().cloned());
        } else if let Payload::Message(inner) = &mut fields[index].1 {
            replace(inner, countdown, new);
        }
        if *countdown == 0 {
            return;
        }
    }
}

/// With no schema: whatever reads as a message and is not plain text is taken for one.
fn parse(mut bytes: &[u8], depth: usize) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = read_varint(&mut bytes).filter(|&key| (8..256).contains(&key))?;
        let payload = match key & 7 {
            0 => Payload::Number(read_varint(&mut bytes)?),
            1 => Payload::Fixed(bytes.split_off(..8)?.to_vec()),
            5 => Payload::Fixed(bytes.split_off(..4)?.to_vec()),
            2 => {
                let len = read_varint(&mut bytes)? as usize;
                let inner = bytes.split_off(..len)?;
                let may_be_message = depth < 32 && !inner.iter().all(u8::is_ascii_graphic);
                let message = may_be_message.then(|| parse(inner, depth + 1)).flatten();
                message.map_or_else(|| Payload::Bytes(inner.to_vec()), Payload::Message)
            }
            _ => return None,
        };
        fields.push((key, payload));
    }
    Some(fields)
}

fn encode(fields: &[Field]) -> Vec<u8> {
    let delimited = |bytes: &[u8]| [&varint(bytes.len() as u64), bytes].concat();
    let payload = |payload: &Payload| match payload {
        Payload::Number(number) => varint(*number),
        Payload::Fixed(bytes) => bytes.clone(),
        Payload::Bytes(bytes) => delimited(bytes),
        Payload::Message(inner) => delimited(&encode(inner)),
    };
    fields.iter().flat_map(|field| [varint(field.0), payload(&field.1)]).collect::<Vec<_>>().concat()
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|&byte| byte < 0x80)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn varint(number: u64) -> Vec<u8> {
    let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|&rest| rest > 0));
    rests.map(|rest| rest as u8 & 0x7f | if rest > 0x7f { 0x80 } else { 0 }).collect()
}
