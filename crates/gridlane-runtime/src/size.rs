//! Numbers of bytes, as people write and read them.

use alloc::format;
use core::fmt;

/// What [`parse_size`] takes, for error messages.
pub(crate) const SIZE_SYNTAX: &str = "a size such as `512MiB`, `1.5 GB`, `2g` or `4096`";

/// Reads a number of bytes. `KiB` to `TiB` and the bare letters `k`, `m`, `g` and `t` count in
/// 1,024s, and `kB` to `TB` in 1,000s. Case and spaces do not matter; a fraction of a byte is lost.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let unit_start = text
        .find(|c: char| !matches!(c, '0'..='9' | '.' | '_'))
        .unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let unit: u128 = match unit.trim_start().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "ki" | "kib" => 1 << 10,
        "m" | "mi" | "mib" => 1 << 20,
        "g" | "gi" | "gib" => 1 << 30,
        "t" | "ti" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return None,
    };
    let number = number.replace('_', "");
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    u64::try_from(digits.checked_mul(unit)? / scale).ok()
}

/// Prints a number of bytes exactly and, if it is large, also in the unit that suits it.
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.0;
        let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
        match units.into_iter().find(|(_, shift)| bytes >> shift > 0) {
            Some((unit, shift)) => {
                write!(
                    f,
                    "{bytes} bytes ({:.1} {unit})",
                    bytes as f64 / (1u64 << shift) as f64
                )
            }
            None => write!(f, "{bytes} bytes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_people_write_them() {
        let cases = [
            ("512MiB", 512 << 20),
            ("1.5 GB", 1_500_000_000),
            ("2g", 2 << 30),
            (" 6 gib\n", 6 << 30),
            (".5k", 512),
            ("1_000", 1000),
            ("0", 0),
            ("18446744073709551615 B", u64::MAX),
        ];
        for (text, bytes) in cases {
            assert_eq!(parse_size(text), Some(bytes), "{text:?}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_size() {
        let cases = [
            "", ".", "MiB", "-1", "+1", "1.2.3", "1e9", "1,5g", "1 0", "2 gigs", "2é",
        ];
        for text in cases
            .into_iter()
            .chain(["18446744073709551616", "16777216t"])
        {
            assert_eq!(parse_size(text), None, "{text:?}");
        }
    }

    #[test]
    fn mutated_sizes_are_refused_or_agree_with_floating_point() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "0123456789999.._ -é".chars().collect();
        let mut accepted = 0;
        for _ in 0..20_000 {
            let number: String = (0..rng.usize(0..45))
                .map(|_| alphabet[rng.usize(..alphabet.len())])
                .collect();
            if let Some(bytes) = parse_size(&format!("{number}KiB")) {
                let expected = number.trim().replace('_', "").parse::<f64>().unwrap() * 1024.0;
                assert!(
                    (bytes as f64 - expected).abs() <= 1.0 + expected * 1e-12,
                    "{number:?}"
                );
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }
}
