//! Sizes as people type them, with Redis's units: `1k` is 1000 bytes and `1kb` is 1024.

const PREFIXES: [&str; 4] = ["k", "m", "g", "t"];
const EXPECTED: &str = "expected a size such as 1048576, 512mb or 1.5gb";
const TOO_LARGE: &str = "the size is too large";

/// The bytes that `text` stands for, rounded down.
pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let number_len = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(number_len);
    if unit.starts_with(',') {
        return Err(format!("a comma is ambiguous; {EXPECTED}"));
    }
    let unit = unit_size(unit.trim_start()).ok_or(EXPECTED)?;

    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || fraction.contains('.') {
        return Err(EXPECTED.into());
    }
    if unit == 1 && number.contains('.') {
        return Err(format!("a number with a point needs a unit; {EXPECTED}"));
    }
    let scale = u32::try_from(fraction.len()).ok().and_then(|len| 10_u128.checked_pow(len));
    let scaled = digits.parse::<u128>().ok().and_then(|number| number.checked_mul(unit));
    match scaled.zip(scale).ok_or(TOO_LARGE)? {
        // Zero may mean "no limit", which is not what was asked for.
        (scaled, scale) if scaled > 0 && scaled < scale => Err("it is less than a byte".into()),
        (scaled, scale) => u64::try_from(scaled / scale).map_err(|_| TOO_LARGE.into()),
    }
}

fn unit_size(unit: &str) -> Option<u128> {
    if matches!(unit, "" | "b" | "bytes") {
        return Some(1);
    }
    PREFIXES.iter().zip(1..).find_map(|(prefix, power)| match unit.strip_prefix(prefix)? {
        "" => Some(1000_u128.pow(power)),
        "b" | "i" | "ib" => Some(1024_u128.pow(power)),
        _ => None,
    })
}

/// `bytes` in the largest unit that gives it exactly.
pub fn format(bytes: u64) -> String {
    let units = PREFIXES.iter().zip(1..).map(|(prefix, power)| (prefix, 1024_u64.pow(power)));
    match units.filter(|(_, unit)| bytes >= *unit && bytes.is_multiple_of(*unit)).last() {
        Some((prefix, unit)) => format!("{}{prefix}b", bytes / unit),
        None => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [
            ("0", 0),
            ("1_048_576", 1 << 20),
            ("100b", 100),
            ("1k", 1000),
            ("1kb", 1024),
            ("2M", 2_000_000),
            ("512Mi", 512 << 20),
            ("1GB", 1 << 30),
            ("1GiB", 1 << 30),
            (" 1 gb ", 1 << 30),
            ("1\u{a0}gb", 1 << 30),
            ("1.5gb", 3 << 29),
            (".5g", 500_000_000),
            ("0.1kb", 102),
            ("2tb", 2 << 40),
            ("18446744073709551615", u64::MAX),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text}");
            assert_eq!(parse(&format(bytes)), Ok(bytes));
        }
    }

    #[test]
    fn a_bad_size_is_refused_with_its_cause() {
        for (text, cause) in [
            ("", "expected"),
            ("gb", "expected"),
            ("-1", "expected"),
            ("1.2.3mb", "expected"),
            ("1 000", "expected"),
            ("50%", "expected"),
            ("1,5gb", "comma"),
            ("1.000", "needs a unit"),
            ("0.0001k", "less than a byte"),
            ("18446744073709551616", "too large"),
            ("99999999999999999999999999999999999999tb", "too large"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
