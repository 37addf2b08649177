//! Topic exchanges: keys are words between dots; in a pattern `*` stands for one word and `#` for any number.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::dictionary::{Dictionary, Word};
use super::trie::{Label, Node, Trie};
use super::{Binding, Destination};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Topic {
    dictionary: Dictionary,
    patterns: Trie<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Part {
    OneWord,
    AnyWords,
    Exactly(Word),
}

impl Label for Part {
    fn flag(self) -> u8 {
        match self {
            Self::Exactly(_) => 0,
            Self::OneWord => 1,
            Self::AnyWords => 2,
        }
    }
}

/// How far some patterns have matched.
#[derive(Clone, Copy)]
struct Position<'a> {
    node: &'a Node,
    /// The node stands for a `#`, which can take further words.
    absorbs: bool,
}

type Positions<'a> = SmallVec<[Position<'a>; 16]>;

impl Topic {
    pub fn bind(&mut self, binding: &Binding) {
        let path = parts(&binding.key, |text| Some(self.dictionary.acquire(text)));
        self.patterns.insert(&path, binding.destination);
    }

    pub fn unbind(&mut self, binding: &Binding) {
        let path = parts(&binding.key, |text| self.dictionary.release(text));
        self.patterns.remove(&path, binding.destination);
    }

    /// Advances through all patterns at once, a word at a time. No node is visited twice for a word, so nothing backtracks.
    pub fn route(&self, key: &[u8], matches: &mut Vec<Destination>) {
        let (mut reached, mut next) = (&mut Positions::new(), &mut Positions::new());
        self.enter(Some(self.patterns.root()), reached);
        for text in words(key) {
            let is_wanted = reached.iter().any(|position| position.node.has_unflagged_children());
            let word = if is_wanted { self.dictionary.find(text) } else { None };
            next.clear();
            next.extend(reached.iter().copied().filter(|position| position.absorbs));
            let absorbing = next.len();
            for position in reached.iter() {
                self.enter(word.and_then(|word| self.patterns.child(position.node, Part::Exactly(word))), next);
                self.enter(self.patterns.child(position.node, Part::OneWord), next);
            }
            if next.is_empty() {
                return;
            }
            if absorbing > 0 {
                next.sort_unstable_by_key(|position| position.node.id);
                next.dedup_by_key(|position| position.node.id);
            }
            std::mem::swap(&mut reached, &mut next);
        }
        reached.iter().for_each(|position| position.node.targets.append_to(matches));
    }

    /// Reaches a node, and the `#` after it, which needs no word.
    fn enter<'a>(&'a self, node: Option<&'a Node>, positions: &mut Positions<'a>) {
        let Some(node) = node else { return };
        positions.push(Position { node, absorbs: false });
        if let Some(node) = self.patterns.child(node, Part::AnyWords) {
            positions.push(Position { node, absorbs: true });
        }
    }
}

/// The empty key has no words, but `.` has two empty ones.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(usize::from(key.is_empty()))
}

/// A pattern's parts, in which no `#` follows another.
fn parts(pattern: &str, mut word_for: impl FnMut(&[u8]) -> Option<Word>) -> Vec<Part> {
    let part = |text: &[u8]| match text {
        b"*" => Some(Part::OneWord),
        b"#" => Some(Part::AnyWords),
        _ => word_for(text).map(Part::Exactly),
    };
    let mut parts: Vec<_> = words(pattern.as_bytes()).filter_map(part).collect();
    parts.dedup_by(|a, b| (*a, *b) == (Part::AnyWords, Part::AnyWords));
    parts
}
