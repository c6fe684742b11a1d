//! Numbered bodies of varied text, the same in every run.

/// Every body starts with its number.
pub(crate) const NUMBER_BYTES: usize = 12;
/// Large enough that the items of one batch seldom share a passage.
const CORPUS_BYTES: usize = 4 << 20;
const VOCABULARY: usize = 30_000;
const SEED: u64 = 2009;

pub(crate) struct Text {
    corpus: String,
    passage_bytes: usize,
}

impl Text {
    /// `body_bytes` is at least `NUMBER_BYTES`.
    pub(crate) fn new(body_bytes: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(SEED);
        let words: Vec<String> = (0..VOCABULARY)
            .map(|_| (0..rng.usize(2..11)).map(|_| rng.lowercase()).collect())
            .collect();
        let mut corpus = String::new();
        while corpus.len() < CORPUS_BYTES + body_bytes {
            // As in a language, a word is about as frequent as the inverse of its rank.
            let rank = (VOCABULARY as f64).powf(rng.f64()) as usize;
            corpus += &words[rank - 1];
            corpus += if rng.u8(..16) == 0 { ". " } else { " " };
        }
        Self {
            corpus,
            passage_bytes: body_bytes - NUMBER_BYTES,
        }
    }

    fn passage(&self, number: u64) -> &str {
        let start = fastrand::Rng::with_seed(number).usize(..CORPUS_BYTES);
        &self.corpus[start..start + self.passage_bytes]
    }

    pub(crate) fn body(&self, number: u64) -> String {
        [&format!("{number:0NUMBER_BYTES$}"), self.passage(number)].concat()
    }

    /// `None` unless every byte is as `body` made it.
    pub(crate) fn number_of(&self, body: &[u8]) -> Option<u64> {
        let (digits, passage) = body.split_at_checked(NUMBER_BYTES)?;
        let number = str::from_utf8(digits).ok()?.parse().ok()?;
        (passage == self.passage(number).as_bytes()).then_some(number)
    }
}
