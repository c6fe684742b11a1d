//! Writes XML on one line, whatever the text holds.

use crate::sys::terminal::is_control;

#[derive(Default)]
pub(super) struct Xml(pub(super) String);

impl Xml {
    pub(super) fn element(&mut self, name: &str, attributes: &[(&str, Option<&str>)], text: &str) {
        self.0.extend(["<", name]);
        self.attributes(attributes);
        self.0.push('>');
        // NewsML-G2 allows line ends and tabs only in the first three. The others are Atom's.
        let is_block =
            ["inlineData", "edNote", "description", "content", "summary"].contains(&name);
        self.escape(text, is_block);
        self.0.extend(["</", name, ">"]);
    }

    pub(super) fn empty(&mut self, name: &str, attributes: &[(&str, Option<&str>)]) {
        self.0.extend(["<", name]);
        self.attributes(attributes);
        self.0.push_str("/>");
    }

    pub(super) fn attributes(&mut self, attributes: &[(&str, Option<&str>)]) {
        for (name, value) in attributes {
            if let Some(value) = value {
                self.0.extend([" ", name, "=\""]);
                self.escape(value, false);
                self.0.push('"');
            }
        }
    }

    fn escape(&mut self, text: &str, is_block: bool) {
        for character in text.chars().filter(|&character| is_kept(character)) {
            match character {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '"' if !is_block => self.0.push_str("&#34;"),
                '\n' | '\t' if !is_block => self.0.push(' '),
                '\n' => self.0.push_str("&#10;"),
                '\t' => self.0.push_str("&#9;"),
                _ => self.0.push(character),
            }
        }
    }
}

/// XML cannot hold most controls, and a terminal must not get the rest.
pub(super) fn is_kept(character: char) -> bool {
    matches!(character, '\n' | '\t')
        || !(is_control(character) || matches!(character, '\u{fffe}' | '\u{ffff}'))
}
