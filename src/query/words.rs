//! Splits text into words, without case or accents. A change here needs a new version of the index.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A longer word is known by its beginning.
const MAX_WORD_BYTES: usize = 64;

pub(crate) struct Words<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Words<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// Puts the next word in `word`, and returns where it stands in the text.
    pub(crate) fn next_into(&mut self, word: &mut String) -> Option<Range<usize>> {
        word.clear();
        let (mut start, mut is_complete) = (self.at, false);
        for character in self.text[self.at..].chars() {
            if character.is_ascii_alphanumeric() && !is_complete {
                word.push(character.to_ascii_lowercase());
            } else {
                match kind(character) {
                    Kind::Gap if word.is_empty() => start = self.at + character.len_utf8(),
                    Kind::Gap => break,
                    Kind::Alone if !word.is_empty() => break,
                    Kind::Letter if is_complete => break,
                    kind => {
                        is_complete |= kind == Kind::Alone;
                        fold(character, word);
                    }
                }
            }
            self.at += character.len_utf8();
        }
        word.truncate(word.floor_char_boundary(MAX_WORD_BYTES));
        (!word.is_empty()).then_some(start..self.at)
    }
}

impl Iterator for Words<'_> {
    type Item = (String, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let mut word = String::new();
        self.next_into(&mut word).map(|place| (word, place))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gap,
    Letter,
    /// Of a script that writes no spaces, or joins endings to words. Each is a word, so any run is a phrase.
    Alone,
    /// It belongs to the character before it.
    Mark,
}

fn kind(character: char) -> Kind {
    match character {
        _ if character.is_ascii() && !character.is_ascii_alphanumeric() => Kind::Gap,
        // The soft hyphen, the joiners, and the sound marks of half-width kana.
        '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{ff9e}' | '\u{ff9f}' => Kind::Mark,
        // The vowels and finals of Korean that was saved decomposed.
        '\u{1160}'..='\u{11ff}' => Kind::Mark,
        _ if is_combining_mark(character) => Kind::Mark,
        _ if !character.is_alphanumeric() => Kind::Gap,
        // Thai and Lao; Burmese; Korean; Khmer; Japanese and Chinese.
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1100}'..='\u{115f}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{2e80}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9d}'
        | '\u{20000}'..='\u{3ffff}' => Kind::Alone,
        _ => Kind::Letter,
    }
}

fn fold(character: char, word: &mut String) {
    decompose_compatible(character, |part| {
        for letter in part.to_lowercase() {
            match letter {
                // Accents, and the vowel signs and stretching that Hebrew and Arabic mostly leave out.
                '\u{300}'..='\u{36f}'
                | '\u{591}'..='\u{5c7}'
                | '\u{640}'
                | '\u{64b}'..='\u{65f}'
                | '\u{670}' => {}
                '\u{ad}'
                | '\u{200c}'
                | '\u{200d}'
                | '\u{fe00}'..='\u{fe0f}'
                | '\u{e0100}'..='\u{e01ef}' => {}
                'ß' => word.push_str("ss"),
                'æ' => word.push_str("ae"),
                'œ' => word.push_str("oe"),
                'ø' => word.push('o'),
                'ł' => word.push('l'),
                'đ' | 'ð' => word.push('d'),
                'ħ' => word.push('h'),
                'ı' => word.push('i'),
                'ς' => word.push('σ'),
                _ => word.push(letter),
            }
        }
    });
}
