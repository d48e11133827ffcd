//! Quantities and durations. They keep the user's spelling, and their schemas admit only what the
//! methods here can read.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A Kubernetes quantity, such as `8`, `"8"`, `500m` or `16Gi`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Quantity {
    Number(u64),
    Text(String),
}

const SUFFIXES: [(&str, f64); 9] = [
    ("Ti", (1u64 << 40) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Ki", (1u64 << 10) as f64),
    ("T", 1e12),
    ("G", 1e9),
    ("M", 1e6),
    ("k", 1e3),
    ("m", 1e-3),
];

impl Quantity {
    pub fn from_millis(millis: u64) -> Self {
        if millis.is_multiple_of(1000) {
            Self::Number(millis / 1000)
        } else {
            Self::Text(format!("{millis}m"))
        }
    }

    pub fn from_bytes(bytes: u64) -> Self {
        let unit = SUFFIXES[..4].iter().find(|(_, size)| bytes.is_multiple_of(*size as u64));
        unit.map_or(Self::Number(bytes), |(suffix, size)| {
            Self::Text(format!("{}{suffix}", bytes / *size as u64))
        })
    }

    pub fn whole(&self) -> u64 {
        self.value().round() as u64
    }

    pub fn millis(&self) -> u64 {
        (self.value() * 1000.0).round() as u64
    }

    fn value(&self) -> f64 {
        match self {
            Self::Number(number) => *number as f64,
            Self::Text(text) => {
                let scaled = SUFFIXES
                    .iter()
                    .find_map(|(suffix, size)| Some((text.strip_suffix(suffix)?, *size)));
                let (digits, size) = scaled.unwrap_or((text, 1.0));
                digits.parse::<f64>().unwrap_or_default() * size
            }
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 24,
            "pattern": r"^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$",
        })
    }
}

/// A span of time, such as `90s`, `1h30m` or `7d`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Duration(
    #[schemars(length(max = 24), pattern(r"^[1-9][0-9]{0,4}[smhd]([0-9]{1,5}[smh])*$"))] String,
);

impl Duration {
    pub fn get(&self) -> std::time::Duration {
        humantime::parse_duration(&self.0).unwrap_or_default()
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(json: &str) -> Quantity {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn every_spelling_of_a_size_means_the_same() {
        for spelling in ["8", r#""8""#, r#""8.0""#, r#""8000m""#] {
            assert_eq!(quantity(spelling).millis(), 8000, "{spelling}");
        }
        for spelling in ["17179869184", r#""16Gi""#, r#""16384Mi""#] {
            assert_eq!(quantity(spelling).whole(), 16 << 30, "{spelling}");
        }
        assert_eq!(quantity(r#""1.5G""#).whole(), 1_500_000_000);
    }

    #[test]
    fn sizes_are_shown_in_their_largest_exact_unit() {
        assert_eq!(Quantity::from_bytes(16 << 30), quantity(r#""16Gi""#));
        assert_eq!(Quantity::from_bytes(1536 << 20), quantity(r#""1536Mi""#));
        assert_eq!(Quantity::from_millis(2000), quantity("2"));
        assert_eq!(Quantity::from_millis(500), quantity(r#""500m""#));
    }

    #[test]
    fn durations_add_their_parts() {
        assert_eq!(Duration("1d2h0m30s".into()).get().as_secs(), 93_630);
    }
}
