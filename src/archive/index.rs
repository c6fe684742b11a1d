//! The index: one document for each story, and no stored text.

use std::cmp::Reverse;
use std::io;
use std::path::Path;

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tantivy::Searcher;
use tantivy::collector::TopDocs;
use tantivy::directory::MmapDirectory;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::query::EnableScoring;
use tantivy::{
    DocAddress, FutureResult, Index, IndexReader, IndexWriter, ReloadPolicy, SegmentMeta,
    TantivyError,
};

use super::Result;
use super::database::{Current, State};
use super::schema::{Fields, ORDER, SEQ, TOKENIZER, WordTokenizer};
use crate::protocol::time::WallTime;
use crate::query::Query;
use crate::sys::private_file;

const FOLDER: &str = "index";
/// An index of any other version is made anew.
const VERSION: u32 = 1;
/// For each of the two threads.
const WRITER_BYTES: usize = 64 << 20;
/// Larger segments are left as they are, since a kill has its segment written again.
const MERGED_STORIES: usize = 20_000;

/// How far the index has followed the database.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    version: u32,
    archive: i64,
    pub(super) seq: i64,
    pub(super) trimmed: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// By the time of publishing.
    Newest,
    Best,
    /// By when the latest version came.
    Changed,
}

#[derive(Clone)]
pub(super) struct Reader {
    fields: Fields,
    reader: IndexReader,
}

pub(super) struct Writer {
    pub(super) reader: Reader,
    writer: IndexWriter,
    pub(super) progress: Progress,
    committed: Progress,
    rewriting: Option<FutureResult<Option<SegmentMeta>>>,
}

pub(super) fn remove(archive: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(archive.join(FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

impl Writer {
    pub(super) fn open(archive: &Path, state: &State) -> Result<Self> {
        let (folder, fields) = (archive.join(FOLDER), Fields::new());
        let fitting = || {
            let index = Index::open_in_dir(&folder).ok()?;
            let progress: Progress =
                serde_json::from_str(&index.load_metas().ok()?.payload?).ok()?;
            let fits = (progress.version, progress.archive) == (VERSION, state.id)
                && progress.seq <= state.last;
            fits.then(|| Self::of(index, fields.clone(), progress).ok())?
        };
        if let Some(writer) = fitting() {
            return Ok(writer);
        }
        if state.last > state.trimmed {
            log::info!("making the index of {} anew", archive.display());
        }
        remove(archive)?;
        private_file::create_folder(&folder)?;
        let directory = MmapDirectory::open(&folder).map_err(TantivyError::from)?;
        let index = Index::open_or_create(directory, fields.schema.clone())?;
        Self::of(
            index,
            fields,
            Progress {
                version: VERSION,
                archive: state.id,
                seq: state.trimmed,
                trimmed: state.trimmed,
            },
        )
    }

    fn of(index: Index, fields: Fields, progress: Progress) -> Result<Self> {
        index
            .tokenizers()
            .register(TOKENIZER, WordTokenizer::default());
        let reader = index
            .reader_builder()
            .reload_policy(ReloadPolicy::Manual)
            .try_into()?;
        let options = IndexWriterOptions::builder()
            .memory_budget_per_thread(WRITER_BYTES)
            .num_worker_threads(2)
            .num_merge_threads(2);
        let writer = index.writer_with_options(options.build())?;
        writer.set_merge_policy(merge_policy());
        writer.garbage_collect_files().wait()?;
        Ok(Self {
            reader: Reader { fields, reader },
            writer,
            progress,
            committed: progress,
            rewriting: None,
        })
    }

    /// After a failure: goes back to the last commit.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        (self.progress, self.rewriting) = (self.committed, None);
        self.writer.rollback()?;
        self.writer.set_merge_policy(merge_policy());
        Ok(())
    }

    pub(super) fn put(&mut self, story: u64, current: &Current) -> Result<()> {
        if current.has_earlier {
            self.writer.delete_term(self.reader.fields.story(story));
        }
        self.writer
            .add_document(self.reader.fields.document(story, current))?;
        Ok(())
    }

    pub(super) fn trim(&mut self, through: i64) -> Result<()> {
        if through > self.progress.trimmed {
            self.writer
                .delete_query(self.reader.fields.through(through))?;
            self.progress.trimmed = through;
        }
        Ok(())
    }

    pub(super) fn has_changes(&self) -> bool {
        self.progress != self.committed
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&serde_json::to_string(&self.progress).map_err(io::Error::from)?);
        commit.commit()?;
        self.committed = self.progress;
        Ok(self.reader.reader.reload()?)
    }

    /// A deleted document's words stay in its segment until that is written again. This has it
    /// done, one at a time, and returns the stories of which no word is left. Call it after a commit.
    pub(super) fn erase(&mut self, mut stories: Vec<u64>) -> Result<Vec<u64>> {
        // One that fails, because its segment was merged meanwhile, is simply tried again.
        self.rewriting
            .take_if(|rewriting| rewriting.now_or_never().is_some());
        self.reader.reader.reload()?;
        let (fields, searcher) = (&self.reader.fields, self.reader.reader.searcher());
        for segment in searcher.segment_readers() {
            let (keys, mut rest) = (segment.inverted_index(fields.keys)?, Vec::new());
            for story in stories {
                // A new story may have taken the id since, so only deleted documents count.
                if !segment.has_deletes() || keys.doc_freq(&fields.text_of(story))? == 0 {
                    rest.push(story);
                } else if self.rewriting.is_none() {
                    self.rewriting = Some(self.writer.merge(&[segment.segment_id()]));
                }
            }
            stories = rest;
        }
        if !stories.is_empty() {
            self.writer.garbage_collect_files().wait()?;
        }
        Ok(stories)
    }

    pub(super) fn close(self) -> Result<()> {
        Ok(self.writer.wait_merging_threads()?)
    }
}

fn merge_policy() -> Box<LogMergePolicy> {
    let mut policy = LogMergePolicy::default();
    policy.set_min_layer_size(100);
    policy.set_max_docs_before_merge(MERGED_STORIES);
    policy.set_del_docs_ratio_before_merge(0.5);
    Box::new(policy)
}

impl Reader {
    pub(super) fn stories(&self) -> u64 {
        self.reader.searcher().num_docs()
    }

    /// The number of all matches, and the rows of those on this page.
    pub(super) fn find(
        &self,
        query: &Query,
        now: Option<WallTime>,
        order: Order,
        page: std::ops::Range<usize>,
    ) -> Result<(usize, Vec<i64>)> {
        let (searcher, query) = (self.reader.searcher(), self.fields.query(query, now));
        let found = match order {
            Order::Best => {
                let best = searcher.search(
                    &query,
                    &TopDocs::with_limit(page.end.max(1)).order_by_score(),
                )?;
                best.into_iter().map(|(_, address)| address).collect()
            }
            Order::Newest => highest(&searcher, &*query, ORDER, page.end)?,
            Order::Changed => highest(&searcher, &*query, SEQ, page.end)?,
        };
        let mut rows = Vec::new();
        for address in found.into_iter().skip(page.start) {
            let column = searcher
                .segment_reader(address.segment_ord)
                .fast_fields()
                .u64(SEQ)?;
            rows.extend(column.first(address.doc_id).map(u64::cast_signed));
        }
        Ok((query.count(&searcher)?, rows))
    }
}

/// The matches with the highest values of a fast field. Segments follow time, so few need be read.
fn highest(
    searcher: &Searcher,
    query: &dyn tantivy::query::Query,
    field: &str,
    count: usize,
) -> Result<Vec<DocAddress>> {
    let (weight, mut segments) = (
        query.weight(EnableScoring::disabled_from_searcher(searcher))?,
        Vec::new(),
    );
    for (number, segment) in (0..).zip(searcher.segment_readers()) {
        segments.push((number, segment, segment.fast_fields().u64(field)?));
    }
    segments.sort_by_key(|(.., column)| Reverse(column.max_value()));
    let (mut found, mut least) = (Vec::new(), 0);
    for (number, segment, column) in segments {
        if column.max_value() < least {
            break;
        }
        weight.for_each_no_score(segment, &mut |documents| {
            for &document in documents
                .iter()
                .filter(|&&document| !segment.is_deleted(document))
            {
                let value = column.first(document).filter(|&value| value >= least);
                found
                    .extend(value.map(|value| Reverse((value, DocAddress::new(number, document)))));
            }
        })?;
        if let Some(last) = count.checked_sub(1).filter(|&last| last < found.len()) {
            least = found.select_nth_unstable(last).1.0.0;
            found.truncate(count);
        }
    }
    found.sort_unstable();
    Ok(found
        .into_iter()
        .take(count)
        .map(|Reverse((_, address))| address)
        .collect())
}
