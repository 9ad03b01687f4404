use std::path::Path;
use std::sync::Arc;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::inputs::{Feed, Finder, Found};
use ripplestream_streams::text::count;
use ripplestream_streams::{Kind, Merged, Stats, commit, items, shortfall};

use crate::{Engine, origins};

/// Which inputs an ingest reads, where they go, and how they are deduplicated.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct IngestOptions {
    /// Join the inputs into this one stream, in natural order. Otherwise each is named after its path.
    #[option(value = "NAME")]
    pub stream: Option<String>,
    /// In folders, read only the files whose name or relative path matches.
    #[option(value = "GLOB")]
    pub include: Vec<String>,
    /// Read an input even if its stream already holds it.
    pub again: bool,
    /// Read the inputs as this kind of stream: series, video or a plugin's. Otherwise each file shows its kind.
    #[option(value = "NAME")]
    pub kind: Option<String>,
    /// How tables are read, and their series stored.
    #[option(flatten)]
    pub series: ripplestream_series::Options,
    /// How footage is deduplicated and stored.
    #[cfg(feature = "video")]
    #[option(flatten)]
    pub video: ripplestream_footage::Options,
    /// How the items of plugins are read and stored.
    #[option(flatten)]
    pub items: items::IngestOptions,
}

impl IngestOptions {
    /// Sets `keep_exact` for every kind.
    #[must_use]
    pub fn keeping_exact(mut self, keep_exact: bool) -> Self {
        self.set("keep_exact", ripplestream_settings::Value::Switch(keep_exact).given())
            .expect("it is a switch");
        self
    }

    /// Fails if a bound for tables could be taken for the limit of this kind, which would then use its own.
    pub fn check_limit_for(&self, kind: &dyn Kind) -> Result<()> {
        let has_only_bounds = self.series.error != Default::default() && self.items.tolerance.is_none();
        match kind.tolerance() {
            Some(own) if has_only_bounds => Err(Error::Usage(format!(
                "--error bounds only tables, and {} would move by up to {own}; give --tolerance",
                kind.name()
            ))),
            _ => Ok(()),
        }
    }
}

impl Engine {
    /// Appends files, folders of frames and folder trees to a store, in one commit.
    ///
    /// Returns the figures of what was added. On any error the store stays as it was.
    pub fn ingest(
        &self,
        store: &mut Store,
        inputs: &[impl AsRef<Path>],
        options: &IngestOptions,
        observer: &dyn Observer,
    ) -> Result<Stats> {
        let feeds = self.feeds(store, inputs, options, observer)?;
        self.ingest_feeds(store, &feeds, options, observer)
    }

    /// The kind that would read a file, were it found in a folder.
    pub fn kind_of(&self, file: &Path, options: &IngestOptions) -> Result<Option<Arc<dyn Kind>>> {
        let name = self.with_finder(Path::new("/"), options, |finder| {
            Ok(finder.kind_of(file)?.map(|kind| kind.name().to_owned()))
        })?;
        Ok(name.map(|name| self.kinds.of(&name)))
    }

    /// `store` is left out of any folder that contains it.
    pub(crate) fn find(
        &self,
        store: &Path,
        inputs: &[impl AsRef<Path>],
        options: &IngestOptions,
    ) -> Result<Found> {
        let inputs: Vec<&Path> = inputs.iter().map(AsRef::as_ref).collect();
        self.with_finder(store, options, |finder| finder.find(&inputs))
    }

    fn with_finder<T>(
        &self,
        store: &Path,
        options: &IngestOptions,
        find: impl FnOnce(Finder) -> Result<T>,
    ) -> Result<T> {
        let named = options.kind.as_deref().map(|name| self.kinds.named(name)).transpose()?;
        let kinds: Vec<&dyn Kind> =
            named.as_deref().map_or_else(|| self.kinds.iter().collect(), |kind| vec![kind]);
        find(Finder { kinds: &kinds, include: &options.include, joined_as: options.stream.as_deref(), store })
    }

    /// The streams that an ingest would write. It tells of the files that it leaves out.
    pub(crate) fn feeds(
        &self,
        store: &Store,
        inputs: &[impl AsRef<Path>],
        options: &IngestOptions,
        observer: &dyn Observer,
    ) -> Result<Vec<Feed>> {
        let Found { feeds, below, skipped } = self.find(store.path(), inputs, options)?;
        if !skipped.is_empty() {
            let list: String = skipped.iter().map(|path| format!("\n  {}", path.display())).collect();
            observer.tell(&format!("skipped {} of another kind:{list}", count(skipped.len() as u64, "file")));
        }
        Ok(feeds.into_iter().chain(below).collect())
    }

    pub(crate) fn ingest_feeds(
        &self,
        store: &mut Store,
        feeds: &[Feed],
        options: &IngestOptions,
        observer: &dyn Observer,
    ) -> Result<Stats> {
        feeds.iter().try_for_each(|feed| options.check_limit_for(&*self.kinds.named(&feed.kind)?))?;
        let mut transaction = store.begin()?;
        if let Some(loss) = shortfall(transaction.chain()).filter(|_| !options.again) {
            observer
                .tell(&format!("{loss}. An input that is skipped may be part of that, and --again adds it"));
        }
        let mut merged = Merged::default();
        for kind in self.kinds.iter() {
            let own: Vec<Feed> = feeds.iter().filter(|feed| feed.kind == kind.name()).cloned().collect();
            merged += kind.ingest(&mut transaction, &own, options.again, options, observer)?;
        }
        if options.stream.is_none() {
            origins::note(&mut transaction, feeds, &self.kinds, observer)?;
        }
        let mut stats = self.kinds.name_items(commit(transaction)?);
        stats.merged = merged;
        let is_written = |kind: &&dyn Kind| stats.streams.iter().any(|stream| stream.kind == kind.name());
        stats.advice = self.kinds.iter().filter(is_written).find_map(|kind| kind.advice(options));
        Ok(stats)
    }
}
