//! Saying what a copy of a store lacks, so that no reader takes what it gets for the whole.

use ripplestream_store::Chain;

/// A sentence that says so, if damage or a copy that is not finished keeps some of a chain from its readers.
pub fn shortfall(chain: &Chain) -> Option<String> {
    if let Some(problem) = chain.problem() {
        return Some(format!("some data is left out, because {problem}"));
    }
    let losses = chain.losses();
    let first = losses.iter().map(|commits| *commits.start()).min()?;
    let last = losses.iter().map(|commits| *commits.end()).max()?;
    let commits = if first == last {
        format!("commit {first}")
    } else {
        format!("some commits from {first} to {last}")
    };
    Some(format!(
        "this copy has lost data of {commits} of {:?} to damage, and what repeats that data is left out too; `verify` names the streams",
        chain.writer()
    ))
}

/// Says which commits a copy has missed, but for those that it has lost.
pub fn gaps(chain: &Chain) -> impl Iterator<Item = String> {
    let losses = chain.losses();
    chain.gaps().filter(move |gap| !losses.iter().any(|lost| lost.contains(&gap.start))).map(|gap| {
        let (writer, first, last) = (chain.writer(), gap.start, gap.end - 1);
        format!("this copy lacks commits {first} to {last} of {writer:?}, which were pruned before they reached it")
    })
}
