//! Video as a kind of stream.

use std::path::{Path, PathBuf};

use maud::Markup;
use ripplestream_errors::{At, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Chain, Observer, RecordId, Stream, Transaction};
use ripplestream_streams::inputs::{Claim, Feed};
use ripplestream_streams::report::{Section, Unit};
use ripplestream_streams::search::{Like, Matches, Question, Search};
use ripplestream_streams::tune::{Subject, Sweep};
use ripplestream_streams::{Export, Exported, Kind, Merged, Nouns, StreamStats};

use crate::draft::TOTAL;
use crate::files::predates_files;
use crate::tune::Recordings;
use crate::{ExportOptions, KIND, NOUNS, cache, claims, export, read, report, write};

/// The kind of a stream of frames. Its inputs are video files, images, and folders of those.
pub struct Video;

impl Kind for Video {
    fn name(&self) -> &str {
        KIND
    }

    fn nouns(&self) -> Nouns {
        NOUNS
    }

    fn claim(&self, file: &Path) -> Result<Option<Claim>> {
        claims::claim(file)
    }

    /// FFmpeg reads more than any list of extensions has.
    fn recognises(&self, file: &Path, is_named: bool) -> Result<bool> {
        Ok(is_named || claims::is_named_as_video(file))
    }

    fn stream_in_folder(&self, relative: &Path) -> Option<PathBuf> {
        crate::dates::camera(relative)
    }

    fn check(&self, options: &dyn Options) -> Result<()> {
        let options: crate::Options = options.get();
        let models = options.detector.iter().chain(options.embedder.iter().filter(|model| *model != "gist"));
        models.into_iter().try_for_each(|model| model.metadata().map(drop).at(model))?;
        options.check()
    }

    fn ingest(
        &self,
        transaction: &mut Transaction,
        feeds: &[Feed],
        again: bool,
        options: &dyn Options,
        observer: &dyn Observer,
    ) -> Result<Merged> {
        write::ingest(transaction, feeds, again, &options.get(), observer).map(|()| Merged::default())
    }

    fn advice(&self, options: &dyn Options) -> Option<String> {
        options.get::<crate::Options>().advice()
    }

    fn export_options<'a>(&self, options: &'a dyn Options) -> Option<&'a dyn Options> {
        Some(options.find::<ExportOptions>()?)
    }

    fn export(&self, stream: Stream, request: &Export, observer: &dyn Observer) -> Result<Exported> {
        let options: ExportOptions = request.options.get();
        let noun = if options.files { "file" } else { NOUNS.item };
        Ok(request.done(export::export(stream, request, &options, observer)?, noun))
    }

    fn answers(&self, question: Question) -> bool {
        !matches!(question, Question::Similar(Like::Values(..)))
    }

    fn search(&self, search: &Search, observer: &dyn Observer) -> Result<Matches> {
        crate::search::search(search, observer)
    }

    fn exact_records(&self, stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
        read::exact_records(stream.clone(), from, to)
    }

    fn sample<'a>(&'a self, feeds: Vec<Feed>, sweep: &Sweep<'a>) -> Result<Box<dyn Subject + 'a>> {
        Ok(Box::new(Recordings::of_files(feeds, sweep.request)?))
    }

    fn time_unit(&self) -> Unit {
        Unit::Elapsed
    }

    fn describe(&self, _: &Chain, sections: &[&Section], observer: &dyn Observer) -> Result<Vec<Markup>> {
        sections.iter().map(|section| report::describe(section, observer)).collect()
    }

    /// The first format kept a video's frames and sound and never its file, and its commits do not say so.
    fn amend(&self, stream: &Stream, StreamStats { figures, .. }: &mut StreamStats) -> Result<()> {
        if figures.recoverable && predates_files(stream) {
            figures.recoverable = false;
            figures.add_error(TOTAL, 0.0);
        }
        Ok(())
    }

    fn forget(&self, stream: &Stream) -> Result<()> {
        cache::forget(None, stream)
    }
}
