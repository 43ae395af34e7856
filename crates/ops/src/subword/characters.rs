//! The character classes of onnxruntime-extensions. These are not Unicode's classes, and a model that was
//! tested with that package must get the same tokens here. The tests compare all up to U+2FFFF.

/// A character's role in splitting text into words.
#[derive(PartialEq)]
pub enum Role {
    Letter,
    /// The character is a word by itself.
    Alone,
    Space,
    Dropped,
}

pub fn is_chinese(character: char) -> bool {
    matches!(
        u32::from(character),
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x2a6df | 0x2a700..=0x2ceaf | 0x2f800..=0x2fa1f
    )
}

#[rustfmt::skip]
pub fn role(character: char) -> Role {
    match u32::from(character) {
        0x09 | 0x0a | 0x0d | 0x20 | 0xa0 | 0x2000..=0x200a | 0x202f | 0x205f | 0x3000 => Role::Space,
        _ if character.is_ascii_punctuation() => Role::Alone,
        0xa1 | 0xa7 | 0xab | 0xb6 | 0xb7 | 0xbb | 0xbf | 0x37e | 0x387 | 0x2010..=0x2027 | 0x2030..=0x2043
        | 0x2045..=0x2051 | 0x2053..=0x205e | 0x3001..=0x3003 | 0x3008..=0x3011 | 0x3014..=0x301f | 0x3030
        | 0x303d => Role::Alone,
        0x00..=0x1f | 0x80..=0x9f | 0xad | 0x378 | 0x379 | 0x380..=0x383 | 0x38b | 0x38d | 0x3a2
        | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206e | 0x2e9a | 0x2ef4..=0x2efe | 0x9ffd | 0x9ffe
        | 0xfa6e | 0xfa6f | 0xfada..=0xfafe | 0x2a6de | 0x2b735..=0x2b73e | 0x2b81e | 0x2b81f
        | 0x2cea2..=0x2ceae | 0x2fa1e => Role::Dropped,
        _ => Role::Letter,
    }
}

pub fn lowered(character: char) -> char {
    match u32::from(character) {
        code @ (0x41..=0x5a
        | 0xc0..=0xd6
        | 0xd8..=0xde
        | 0x399..=0x39d
        | 0x39f
        | 0x3a0
        | 0x410..=0x42f
        | 0x1f08..=0x1f68) => char::from_u32(code + 32).unwrap_or(character),
        _ => character,
    }
}

/// Strips an accent, or returns `None` for a combining accent. Only Latin-1's accented letters are stripped.
pub fn unaccented(character: char) -> Option<char> {
    Some(match character {
        '\u{300}'..='\u{36f}' => return None,
        'À'..='Å' => 'A',
        'Ç' => 'C',
        'È'..='Ë' => 'E',
        'Ì'..='Ï' => 'I',
        'Ñ' => 'N',
        'Ò'..='Ö' => 'O',
        'Ù'..='Ü' => 'U',
        'Ý' => 'Y',
        'à'..='å' => 'a',
        'ç' => 'c',
        'è'..='ë' => 'e',
        'ì'..='ï' => 'i',
        'ñ' => 'n',
        'ò'..='ö' => 'o',
        'ù'..='ü' => 'u',
        'ý' | 'ÿ' => 'y',
        other => other,
    })
}
