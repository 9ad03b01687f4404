use std::path::Path;

use crate::inputs::{Feed, Plan};
use crate::series::ChooseBounds;
use crate::stats::count;
use crate::{Observer, Result, Stats, Store, origins, write};

/// Which inputs [`ingest`] reads, where they go, and how they are deduplicated.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct IngestOptions {
    /// Joins all inputs into this one stream, in natural order. Otherwise each is named after its path.
    pub stream: Option<String>,
    /// In folders, only files whose name or relative path matches one of these globs are read.
    pub include: Vec<String>,
    /// Reads an input even if its stream already holds it.
    pub again: bool,
    /// How tables are read, and their series stored.
    pub series: crate::series::Options,
    /// How footage is deduplicated and stored.
    #[cfg(feature = "video")]
    pub video: crate::video::Options,
}

impl IngestOptions {
    /// Sets `keep_exact` for series and for video.
    pub fn keeping_exact(mut self, keep_exact: bool) -> Self {
        self.series.keep_exact = keep_exact;
        #[cfg(feature = "video")]
        {
            self.video.keep_exact = keep_exact;
        }
        self
    }
}

/// Appends tables, videos, folders of frames and folder trees to a store, in one commit.
///
/// Returns the figures of what was added. On any error the store stays as it was.
pub fn ingest(
    store: &mut Store,
    inputs: &[impl AsRef<Path>],
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Stats> {
    ingest_with(store, &inputs.iter().map(AsRef::as_ref).collect::<Vec<_>>(), options, None, observer)
}

pub(crate) fn ingest_with(
    store: &mut Store,
    inputs: &[&Path],
    options: &IngestOptions,
    choose_bounds: Option<ChooseBounds>,
    observer: &dyn Observer,
) -> Result<Stats> {
    let feeds = find_feeds(store, inputs, options, observer)?;
    ingest_feeds(store, feeds, options, choose_bounds, observer)
}

pub(crate) fn find_feeds(
    store: &Store,
    inputs: &[&Path],
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Vec<Feed>> {
    let plan = Plan::new(inputs, &options.include, options.stream.as_deref(), store.path())?;
    if !plan.skipped.is_empty() {
        let list: String = plan.skipped.iter().map(|path| format!("\n  {}", path.display())).collect();
        observer
            .notice(&format!("skipped {} of another kind:{list}", count(plan.skipped.len() as u64, "file")));
    }
    Ok(plan.feeds.into_iter().chain(plan.below_frames).collect())
}

pub(crate) fn ingest_feeds(
    store: &mut Store,
    feeds: Vec<Feed>,
    options: &IngestOptions,
    choose_bounds: Option<ChooseBounds>,
    observer: &dyn Observer,
) -> Result<Stats> {
    let (tables, footage): (Vec<Feed>, Vec<Feed>) = feeds.into_iter().partition(Feed::is_series);
    observer.expect(footage.iter().map(Feed::bytes).sum());

    let mut transaction = store.begin()?;
    if let Some(loss) = crate::shortfall(transaction.chain()).filter(|_| !options.again) {
        observer
            .notice(&format!("{loss}. An input that is skipped may be part of that, and --again adds it"));
    }
    crate::series::ingest(
        &mut transaction,
        &tables,
        options.again,
        &options.series,
        choose_bounds,
        observer,
    )?;

    // Footage advances the observer by the bytes of its files.
    #[cfg(feature = "video")]
    crate::video::ingest(&mut transaction, &footage, options.again, &options.video, observer)?;
    #[cfg(not(feature = "video"))]
    if let Some(feed) = footage.first() {
        return Err(crate::Error::in_file(
            &feed.sources[0].path,
            "this is not a table, and this build cannot read video",
        ));
    }
    if options.stream.is_none() {
        origins::note(
            &mut transaction,
            tables.iter().chain(&footage),
            options.series.key.is_some(),
            observer,
        )?;
    }
    let stats = write::commit(transaction)?;
    #[cfg(feature = "video")]
    let stats = options.video.advise(stats);
    Ok(stats)
}
