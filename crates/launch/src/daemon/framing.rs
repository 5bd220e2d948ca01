//! Line framing: it separates a daemon's stream from whatever else ssh or srun prints.
//!
//! Over ssh a login script may print first, so the parent skips to a greeting line, after which
//! the stream is the daemon's own. srun merges the output of all its daemons line by line, and cuts
//! lines at 1,024 bytes, so there the stream travels as short lines that name their host.

use crate::protocol::link::BIG_ENDIAN;

/// Starts the greeting.
pub(super) const MARK: &str = "rmpirun-daemon ";

const LINE_MARK: &[u8] = b"\x01rmpi ";
const LINE_BYTES_MAX: usize = 1000;
const ESCAPE: u8 = 0x1b;
const ESCAPED_BIT: u8 = 0x40;

/// The version and byte order, in which a daemon must match the head.
pub(super) fn identity() -> String {
    let order = if BIG_ENDIAN { "big-endian" } else { "little-endian" };
    format!("{} {order}", env!("CARGO_PKG_VERSION"))
}

pub(super) fn greeting() -> Vec<u8> {
    format!("\n{MARK}{}\n", identity()).into_bytes()
}

/// Turns part of the stream of `host` into lines.
pub(super) fn wrap(host: &str, bytes: &[u8]) -> Vec<u8> {
    let mut lines = Vec::new();
    let mut bytes = bytes.iter().copied().peekable();
    while bytes.peek().is_some() {
        let limit = lines.len() + LINE_BYTES_MAX;
        lines.extend([LINE_MARK, host.as_bytes(), b" "].concat());
        for byte in bytes.by_ref() {
            match byte {
                0 | b'\n' | b'\r' | ESCAPE => lines.extend([ESCAPE, byte | ESCAPED_BIT]),
                _ => lines.push(byte),
            }
            if lines.len() >= limit {
                break;
            }
        }
        lines.push(b'\n');
    }
    lines
}

/// The host and bytes of a line without its newline; `None` if no daemon wrote it.
pub(super) fn unwrap(line: &[u8]) -> Option<(&str, Vec<u8>)> {
    let start = line.windows(LINE_MARK.len()).position(|window| window == LINE_MARK)?;
    let mut parts = line[start + LINE_MARK.len()..].splitn(2, |&byte| byte == b' ');
    let host = str::from_utf8(parts.next()?).ok()?;
    let mut escaped = parts.next()?.iter().copied();
    let bytes = std::iter::from_fn(|| match escaped.next()? {
        ESCAPE => escaped.next().map(|byte| byte & !ESCAPED_BIT),
        byte => Some(byte),
    });
    Some((host, bytes.collect()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_survive_in_short_lines(bytes in prop::collection::vec(any::<u8>(), 0..4000)) {
            let mut back = Vec::new();
            for line in wrap("h1", &bytes).split_inclusive(|&byte| byte == b'\n') {
                prop_assert!(line.len() < 1024);
                let (host, part) = unwrap(&line[..line.len() - 1]).unwrap();
                prop_assert_eq!(host, "h1");
                back.extend(part);
            }
            prop_assert_eq!(back, bytes);
        }
    }
}
