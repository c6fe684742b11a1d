//! Finds the documents with a number in a range.
//!
//! tantivy's own range query panics in some nestings of NOT and AND, which seek it backwards.

use std::ops::Range;

use tantivy::query::{ConstScorer, EmptyScorer, EnableScoring, Explanation, Query, Scorer, Weight};
use tantivy::{DocId, DocSet, Result, Score, SegmentReader, TERMINATED};

/// The name of a fast field, which has at most one value for a document.
#[derive(Clone, Debug)]
pub(super) struct InRange(pub(super) &'static str, pub(super) Range<u64>);

impl Query for InRange {
    fn weight(&self, _: EnableScoring<'_>) -> Result<Box<dyn Weight>> {
        Ok(Box::new(self.clone()))
    }
}

impl Weight for InRange {
    fn scorer(&self, segment: &SegmentReader, _: Score) -> Result<Box<dyn Scorer>> {
        let (Self(name, range), mut documents) = (self, Vec::new());
        if let Some(column) = segment.fast_fields().column_opt::<u64>(name)?
            && range.start.max(column.min_value()) < range.end
            && range.start <= column.max_value()
        {
            column.get_docids_for_value_range(
                range.start..=range.end - 1,
                0..segment.max_doc(),
                &mut documents,
            );
        }
        // tantivy knows this type, and then takes its faster ways with the rest of the query.
        if documents.is_empty() {
            return Ok(Box::new(EmptyScorer));
        }
        Ok(Box::new(ConstScorer::new(Listed { documents, at: 0 }, 0.0)))
    }

    fn explain(&self, _: &SegmentReader, _: DocId) -> Result<Explanation> {
        Ok(Explanation::new("in a range", 0.0))
    }
}

struct Listed {
    documents: Vec<DocId>,
    at: usize,
}

impl DocSet for Listed {
    fn advance(&mut self) -> DocId {
        self.at += 1;
        self.doc()
    }

    fn doc(&self) -> DocId {
        self.documents.get(self.at).copied().unwrap_or(TERMINATED)
    }

    fn size_hint(&self) -> u32 {
        self.documents.len() as u32
    }
}
