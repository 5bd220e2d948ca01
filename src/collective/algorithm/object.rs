//! A reduction of values that only the caller can combine, and whose length nobody knows.
//!
//! Cost: `log n` steps and `n - 1` messages.

use super::pattern::tree::Tree;
use crate::Result;
use crate::p2p::round::Round;

/// Combines all members' values in rank order, and gives each the result of its subtree, which for
/// the root is everybody. `decode` is told who sent the bytes. The grouping depends only on the
/// number of members.
pub(crate) async fn reduce_object<T>(
    round: Round<'_>,
    root: usize,
    mut value: T,
    mut combine: impl FnMut(T, T) -> T,
    encode: impl FnOnce(&mut T) -> Vec<u8>,
    decode: impl Fn(&[u8], usize) -> T,
) -> Result<T> {
    let tree = Tree::new(round, root);
    for child in tree.children() {
        let theirs = decode(&round.recv_vec(child.start).await?, child.start);
        let is_lower = child.start < round.rank();
        value = if is_lower { combine(theirs, value) } else { combine(value, theirs) };
    }
    if let Some(parent) = tree.parent() {
        round.send(parent, &encode(&mut value)).await?;
    }
    Ok(value)
}
