//! The words of `--map-by`, `--rank-by` and `--bind-to`, as Open MPI and Hydra write them.

use super::flags::count;
use super::options::{Options, Ranking};
use crate::binding::Level;

const OBJECTS: &str = "hwthread, core, l3cache, numa or socket";

pub(super) fn map_by(options: &mut Options, given: &str) -> Result<(), String> {
    let unknown = || format!("`{given}` is not slot, node, ppr:N:node, rankfile or {OBJECTS}");
    // A file's name keeps its case, and any commas.
    let lower = given.to_ascii_lowercase();
    if let Some(at) = lower.find("file=").filter(|_| lower.starts_with("rankfile:")) {
        let path = given[at + "file=".len()..].split(':').next().unwrap_or_default();
        options.rankfile = Some(path.into());
        return Ok(());
    }
    let parts: Vec<&str> = lower.split([':', ',']).collect();
    let modifiers = match parts[..] {
        ["ppr", ranks, "node", ref modifiers @ ..] => {
            options.rules.per_node = Some(count(ranks)?);
            modifiers
        }
        ["ppr", ranks, object, ref modifiers @ ..] => {
            options.map = Some(Level::named(object).ok_or_else(unknown)?);
            options.ranks_per_object = Some(count(ranks)?);
            modifiers
        }
        [how, ref modifiers @ ..] => {
            options.rules.turn = (how == "node").then_some(1);
            if !["slot", "node", ""].contains(&how) {
                options.map = Some(Level::named(how).ok_or_else(unknown)?);
            }
            modifiers
        }
        [] => &[],
    };
    for &modifier in modifiers {
        match (modifier, modifier.strip_prefix("pe=")) {
            (_, Some(width)) => options.rules.width = Some(count(width)?),
            ("oversubscribe", _) => options.rules.oversubscribe = true,
            ("nooversubscribe", _) => options.rules.oversubscribe = false,
            ("span", _) => options.spans = true,
            ("hwtcpus", _) => options.counts_hwthreads = true,
            ("corecpus", _) => options.counts_hwthreads = false,
            ("display", _) => options.display_map = true,
            _ => return Err(format!("`{modifier}` is not PE=n, span, hwtcpus or oversubscribe")),
        }
    }
    Ok(())
}

pub(super) fn rank_by(options: &mut Options, given: &str) -> Result<(), String> {
    let lower = given.to_ascii_lowercase();
    let (object, modifier) = lower.split_once(':').unwrap_or((&lower, ""));
    options.ranking = Some(match (object, Level::named(object), modifier) {
        ("slot", _, "") => Ranking::Slot,
        ("node", _, "") => Ranking::Node,
        ("fill", _, "") | (_, Some(_), "fill") => Ranking::Fill,
        ("span", _, "") | (_, Some(_), "span") => Ranking::Span,
        (_, Some(Level::Hwthread | Level::Core), "") => Ranking::Fill,
        (_, Some(_), "") => Ranking::Turns,
        _ => return Err(format!("`{given}` is not slot, node, fill, span or {OBJECTS}")),
    });
    Ok(())
}

pub(super) fn bind_to(options: &mut Options, given: &str) -> Result<(), String> {
    let lower = given.to_ascii_lowercase();
    let unknown = || format!("`{given}` is not none, user:CPUS or {OBJECTS}");
    let (object, modifiers) = lower.split_once(':').unwrap_or((&lower, ""));
    if object == "user" {
        let places = Vec::from_iter(modifiers.split(',').map(|it| it.replace('+', ",")));
        let affinity = format!("granularity=fine,explicit:{{{}}}", places.join("},{"));
        options.affinity = Some(affinity.parse().map_err(|_| unknown())?);
        return Ok(());
    }
    let level = (object != "none").then(|| Level::named(object).ok_or_else(unknown)).transpose()?;
    for modifier in modifiers.split([':', ',']) {
        match (modifier, level) {
            // Overloading is always allowed, and binding always supported.
            ("" | "overload-allowed" | "overload" | "if-supported", _) => {}
            ("report", _) => options.report_bindings = true,
            (width, Some(Level::Hwthread | Level::Core)) => {
                options.bound_width = Some(count(width)?)
            }
            _ => return Err(unknown()),
        }
    }
    options.bind = Some(level);
    Ok(())
}
