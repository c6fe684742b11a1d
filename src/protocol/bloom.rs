//! A Bloom filter over the upper halves of keys that are hashes already.

use serde::{Deserialize, Serialize};

/// All of a key's bits lie in one cache line.
const LINE_WORDS: usize = 8;
const BITS_PER_KEY: u32 = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bloom(Vec<u64>);

impl Bloom {
    /// With at least this many bits. Its memory is taken only as keys come.
    pub(crate) fn new(bits: usize) -> Self {
        Self(vec![0; (bits / 64).max(LINE_WORDS).next_power_of_two()])
    }

    pub(crate) fn insert(&mut self, key: u64) {
        for (word, bit) in places(self.0.len(), key) {
            self.0[word] |= bit;
        }
    }

    pub(crate) fn may_hold(&self, key: u64) -> bool {
        places(self.0.len(), key).all(|(word, bit)| self.0.get(word).is_none_or(|w| w & bit != 0))
    }
}

fn places(words: usize, key: u64) -> impl Iterator<Item = (usize, u64)> {
    let line = (((key >> 32) * (words / LINE_WORDS) as u64) >> 32) as usize;
    let mixed = (key >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (0..BITS_PER_KEY).map(move |n| {
        let place = (mixed >> (55 - 9 * n)) as usize % (LINE_WORDS * 64);
        (line * LINE_WORDS + place / 64, 1 << (place % 64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_every_key_and_few_others() {
        let (mut filter, mut rng) = (Bloom::new(1 << 20), fastrand::Rng::with_seed(1));
        let keys: Vec<_> = (0..112_000).map(|_| rng.u64(..)).collect();
        keys.iter().for_each(|&key| filter.insert(key));
        assert!(keys.iter().all(|&key| filter.may_hold(key)));
        let others = (0..100_000).filter(|_| filter.may_hold(rng.u64(..)));
        assert!(others.count() < 2000);
    }
}
