//! Hostfiles and `--host` lists, in Open MPI's syntax and Hydra's.

use std::net::Ipv6Addr;
use std::path::Path;

use super::{Host, merge};
use crate::cli::read_text;

pub(crate) fn read_hostfile(path: &Path) -> Result<Vec<Host>, String> {
    let text = read_text(path)?;
    match parse_hostfile(&String::from_utf8_lossy(&text)) {
        Err((line, why)) => Err(format!("{}:{line}: {why}", path.display())),
        Ok(hosts) if hosts.is_empty() => Err(format!("{} names no host", path.display())),
        Ok(hosts) => Ok(hosts),
    }
}

/// Reads `a,b:2,user@c,[::1]:4`.
pub(crate) fn parse_list(text: &str) -> Result<Vec<Host>, String> {
    let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
    let hosts = merge(words.map(parse_host).collect::<Result<Vec<_>, _>>()?);
    if hosts.is_empty() { Err(format!("`{text}` names no host")) } else { Ok(hosts) }
}

impl Host {
    /// From a batch system's two words.
    pub(super) fn parse(name: &str, slots: &str) -> Result<Self, String> {
        Ok(Self::with_slots(&check_name(name, "host")?, parse_slots(slots)?))
    }
}

/// An error comes with its line's number.
fn parse_hostfile(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let mut mentions = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        // Spaces around `=` and `:` mean nothing.
        let line = ["=", ":"].iter().fold(line.to_owned(), |line, sign| {
            line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign)
        });
        let mut words = line.split_whitespace();
        if let Some(first) = words.next() {
            mentions.push(parse_line(first, words).map_err(|why| (number, why))?);
        }
    }
    Ok(merge(mentions))
}

fn parse_line<'a>(first: &str, settings: impl Iterator<Item = &'a str>) -> Result<Host, String> {
    let mut host = parse_host(first)?;
    for setting in settings {
        let Some((key, value)) = setting.split_once('=') else {
            return Err(format!("unexpected `{setting}`: write one host a line, then slots=N"));
        };
        match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "count" | "cpu" if host.stated => {
                return Err(format!("`{setting}` gives the slots of {} a second time", host.name));
            }
            "slots" | "count" | "cpu" => (host.slots, host.stated) = (parse_slots(value)?, true),
            "max_slots" => host.slots_max = Some(parse_slots(value)?),
            "user" | "username" => host.user = Some(check_name(value, "user")?),
            _ => {
                return Err(format!(
                    "unknown setting `{key}`: there are slots, max_slots and user"
                ));
            }
        }
    }
    match host.slots_max {
        Some(most) if !host.stated => Ok(Host { slots: most, stated: true, ..host }),
        Some(most) if most < host.slots => {
            Err(format!("max_slots={most} is less than the {} slots", host.slots))
        }
        _ => Ok(host),
    }
}

fn parse_host(word: &str) -> Result<Host, String> {
    let (user, rest) =
        word.rsplit_once('@').map_or((None, word), |(user, rest)| (Some(user), rest));
    let is_ipv6 =
        |text: &str| text.split('%').next().is_some_and(|ip| ip.parse::<Ipv6Addr>().is_ok());
    let bracketed = rest.strip_prefix('[').and_then(|inside| inside.split_once(']'));
    let (name, slots) = match bracketed {
        Some((name, "")) if is_ipv6(name) => (name, None),
        Some((name, after)) if is_ipv6(name) && after.starts_with(':') => (name, Some(&after[1..])),
        _ if is_ipv6(rest) => (rest, None),
        _ => rest.split_once(':').map_or((rest, None), |(name, slots)| (name, Some(slots))),
    };
    if !is_ipv6(name) {
        check_name(name, "host")?;
    }
    let host = match slots {
        Some(slots) => Host::with_slots(name, parse_slots(slots)?),
        None => Host::bare(name),
    };
    Ok(Host { user: user.map(|user| check_name(user, "user")).transpose()?, ..host })
}

/// Names become arguments of ssh, so none may look like an option.
fn check_name(name: &str, what: &str) -> Result<String, String> {
    let allowed =
        |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c) || (c, what) == ('@', "user");
    if name.is_empty() || name.starts_with('-') || !name.chars().all(allowed) {
        return Err(format!("`{}` is no {what} name", name.escape_debug()));
    }
    Ok(name.to_owned())
}

fn parse_slots(text: &str) -> Result<usize, String> {
    text.parse::<u32>()
        .map(|slots| slots as usize)
        .map_err(|_| format!("`{text}` is no number of slots"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn summary(text: &str) -> String {
        let show = |host: &Host| {
            let user = host.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
            format!("{user}{}={}{}", host.name, host.slots, if host.stated { "" } else { "?" })
        };
        parse_hostfile(text).unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn both_syntaxes_are_read_and_repeats_add_up() {
        let text = "# racks\na.one slots=2\n\n  a.two:3 # Hydra\nme@b\n[fd00::1]:2\nfd00::2\n\
                    A.ONE\tSlots = 1\nc max-slots=4\nd:2 user=you\ne\ne";
        let expected = "a.one=3 a.two=3 me@b=1? fd00::1=2 fd00::2=1? c=4 you@d=2 e=2?";
        assert_eq!(summary(text), expected);
    }

    #[test]
    fn all_names_of_this_machine_are_one_host() {
        assert_eq!(summary("localhost:2\n[::1]:2\n127.0.0.1"), "localhost=5");
    }

    #[test]
    fn a_bad_line_is_named() {
        for (line, why) in [
            ("h slots=two", "`two` is no number"),
            ("h:-1", "`-1` is no number"),
            ("h 4", "unexpected `4`"),
            ("h,g", "no host name"),
            ("h slot=2", "unknown setting `slot`"),
            ("h:2 slots=3", "a second time"),
            ("h slots=4 max_slots=2", "less than"),
            ("-oOption", "no host name"),
            ("@h", "no user name"),
        ] {
            let (number, error) = parse_hostfile(&format!("fine\n\n{line}\n")).unwrap_err();
            assert!(number == 3 && error.contains(why), "{line}: {number}: {error}");
        }
    }

    proptest! {
        #[test]
        fn any_spelling_gives_the_same_slots(
            lines in prop::collection::vec((0..4_usize, 1..99_usize, 0..4, "[ \t]{0,2}"), 1..12),
            ending in "\r?\n(# note\n|\n)?",
        ) {
            let mut expected: Vec<Host> = Vec::new();
            let mut text = Vec::new();
            for (host, slots, style, gap) in lines {
                let name = format!("node.rack{host}");
                text.push(match style {
                    0 => format!("{gap}{name}:{slots}{gap}"),
                    1 => format!("{gap}{name} {gap}slots={slots}"),
                    2 => format!("{name}\tslots{gap}={gap}{slots} # {name}"),
                    _ => format!("{name} cpu={slots}"),
                });
                match expected.iter_mut().find(|host| host.name == name) {
                    Some(host) => host.slots += slots,
                    None => expected.push(Host::with_slots(&name, slots)),
                }
            }
            prop_assert_eq!(parse_hostfile(&text.join(&ending)), Ok(expected));
        }

        #[test]
        fn no_text_yields_a_name_that_ssh_would_misread(text in r"[-a1@:=#,%\[\] \n;é]{0,24}") {
            for host in parse_hostfile(&text).into_iter().chain(parse_list(&text).ok()).flatten() {
                prop_assert!(!host.name.is_empty() && !host.name.starts_with('-'));
            }
        }
    }
}
