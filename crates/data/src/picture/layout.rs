//! Which axes of a tensor are a picture's channels, rows and columns.

/// An axis, as far as it is known.
#[derive(Clone, Copy, Default)]
pub(super) struct Side<'a> {
    pub size: Option<usize>,
    pub name: Option<&'a str>,
}

/// The sizes of a picture.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

pub(super) struct Layout {
    pub extent: Extent,
    pub shape: Vec<usize>,
    channels_last: bool,
}

impl Side<'_> {
    fn is_named(&self, letters: &[&str], word: &str) -> bool {
        let name = self.name.unwrap_or_default().to_lowercase();
        letters.contains(&name.as_str()) || name.contains(word)
    }

    fn is_channels(&self) -> bool {
        self.is_named(&["c", "ch"], "chan")
    }

    fn is_batch(&self) -> bool {
        self.is_named(&["n", "b"], "batch")
    }

    fn is_height(&self) -> bool {
        self.is_named(&["h", "rows"], "height")
    }

    fn counts_channels(&self) -> bool {
        matches!(self.size, Some(1 | 3 | 4))
    }
}

impl Layout {
    /// Infers the layout from the axes' sizes, or else their names. A free size is taken from the picture. Gives `None`
    /// if no picture fits, or if the channel axis is ambiguous.
    pub fn of(axes: &[Side], own: Extent) -> Option<Self> {
        let one = Side { size: Some(1), name: None };
        let (sides, is_batched) = match *axes {
            [_, first, middle, last] => ([first, middle, last], true),
            [first, middle, last] => ([first, middle, last], false),
            // A batch of flattened grey squares.
            [Side { size: None | Some(1), .. }, Side { size: Some(count), .. }]
                if count.isqrt().pow(2) == count =>
            {
                let extent = Extent { channels: 1, height: count.isqrt(), width: count.isqrt() };
                return Some(Self { extent, shape: vec![1, count], channels_last: false });
            }
            [height, width] if matches!((height.size, width.size), (Some(2..), Some(2..)) | (None, None)) => {
                ([one, height, width], false)
            }
            _ => return None,
        };
        let [first, middle, last] = sides;
        let channels_last = axes.len() > 2 && has_channels_last(sides, own);
        let (channels, height, width) =
            if channels_last { (last, first, middle) } else { (first, middle, last) };
        let channels = match channels.size {
            Some(count) => channels.counts_channels().then_some(count)?,
            // Exports of colour networks often leave this axis open.
            None if is_batched => 3,
            None if channels_last || channels.is_channels() => own.channels,
            None if channels.is_batch() || own.channels == 1 => 1,
            None => return None,
        };
        let (height, width) = (height.size.unwrap_or(own.height), width.size.unwrap_or(own.width));
        let shape = if channels_last { [1, height, width, channels] } else { [1, channels, height, width] };
        let extent = Extent { channels, height, width };
        Some(Self { extent, shape: shape[4 - axes.len()..].to_vec(), channels_last })
    }

    pub fn position(&self, pixel: usize, channel: usize) -> usize {
        let Extent { channels, height, width } = self.extent;
        if self.channels_last { pixel * channels + channel } else { channel * height * width + pixel }
    }
}

fn has_channels_last([first, middle, last]: [Side; 3], own: Extent) -> bool {
    let is_own_size =
        |height: Side, width: Side| (height.size, width.size) == (Some(own.height), Some(own.width));
    match (first.counts_channels(), last.counts_channels()) {
        // Only a tiny picture fits both ways.
        (true, true) if is_own_size(first, middle) != is_own_size(middle, last) => is_own_size(first, middle),
        (true, true) => first.size != Some(3) && last.size == Some(3),
        (true, false) => false,
        (false, true) => true,
        (false, false) => {
            last.size.is_none() && (first.size.is_some() || first.is_height() || last.is_channels())
        }
    }
}
