use std::str::FromStr;

use sardonyx_tensor::{Error, Result, bail, err};

/// How a picture's values, which start between 0 and 1, are shifted and scaled: `(value - mean) / std`.
///
/// As text, it is `unit`, `imagenet`, or `MEAN:STD` such as `0.5:0.5` or `0.5,0.4,0.3:0.2`.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalization {
    mean: Vec<f32>,
    std: Vec<f32>,
}

impl Normalization {
    /// Each list has one number, or one for each channel.
    pub fn new(mean: &[f32], std: &[f32]) -> Result<Self> {
        if mean.is_empty() || std.is_empty() || !mean.iter().chain(std).all(|value| value.is_finite()) {
            bail!(Input, "a normalization needs a finite mean and standard deviation");
        }
        if std.contains(&0.0) {
            bail!(Input, "a standard deviation cannot be zero");
        }
        Ok(Self { mean: mean.to_vec(), std: std.to_vec() })
    }

    /// Leaves the values between 0 and 1.
    pub fn unit() -> Self {
        Self { mean: vec![0.0], std: vec![1.0] }
    }

    /// The statistics that most models trained on ImageNet expect.
    pub fn imagenet() -> Self {
        Self { mean: vec![0.485, 0.456, 0.406], std: vec![0.229, 0.224, 0.225] }
    }

    /// The mean and the standard deviation of each channel.
    #[cfg(feature = "images")]
    pub(super) fn for_channels(&self, channels: usize) -> Result<Vec<(f32, f32)>> {
        if let Some(count) = [self.mean.len(), self.std.len()].into_iter().find(|&n| n != 1 && n != channels)
        {
            bail!(Input, "the normalization is for {count} channels, but the model takes {channels}");
        }
        Ok(self.mean.iter().copied().cycle().zip(self.std.iter().copied().cycle()).take(channels).collect())
    }
}

impl FromStr for Normalization {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = |list: &str| list.split(',').map(|n| n.trim().parse().ok()).collect::<Option<Vec<_>>>();
        match (text, text.split_once(':').and_then(|(mean, std)| numbers(mean).zip(numbers(std)))) {
            ("unit", _) => Ok(Self::unit()),
            ("imagenet", _) => Ok(Self::imagenet()),
            (_, Some((mean, std))) => Self::new(&mean, &std),
            _ => Err(err!(Input, "{text:?} is not imagenet, unit, or MEAN:STD such as 0.5:0.5")),
        }
    }
}
