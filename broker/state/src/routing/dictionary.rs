//! Numbers for the byte strings that bindings mention, so that a trie compares integers.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Word(u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dictionary {
    entries: OrdMap<Arc<[u8]>, Entry>,
    words_made: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    word: Word,
    uses: u64,
}

impl Dictionary {
    pub fn find(&self, text: &[u8]) -> Option<Word> {
        self.entries.get(text).map(|entry| entry.word)
    }

    /// The text keeps its word until it has been released as often as acquired.
    pub fn acquire(&mut self, text: &[u8]) -> Word {
        let entry = self.entries.entry(text.into()).or_insert_with(|| {
            self.words_made += 1;
            Entry { word: Word(self.words_made), uses: 0 }
        });
        entry.uses += 1;
        entry.word
    }

    pub fn release(&mut self, text: &[u8]) -> Option<Word> {
        let entry = self.entries.get_mut(text)?;
        entry.uses -= 1;
        let word = entry.word;
        if entry.uses == 0 {
            self.entries.remove(text);
        }
        Some(word)
    }
}
