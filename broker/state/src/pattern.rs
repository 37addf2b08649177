//! The regular expressions of permissions and policies.

use std::sync::Arc;

use fancy_regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

const PATTERN_BYTES_MAX: usize = 16 << 10;
/// Look-around needs backtracking. A match that would take more steps than this fails.
const BACKTRACK_STEPS_MAX: usize = 100_000;

/// Found anywhere in a name, unless it is anchored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: Arc<str>,
    /// `None` for a pattern that matches everything, as nearly every permission does.
    regex: Option<Arc<Regex>>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        if source.len() > PATTERN_BYTES_MAX {
            return Err(format!("a regular expression may be {PATTERN_BYTES_MAX} bytes long, not {}", source.len()));
        }
        let regex = match source {
            "" | ".*" | "^.*" => None,
            _ => Some(RegexBuilder::new(source).backtrack_limit(BACKTRACK_STEPS_MAX).build()),
        };
        let regex = regex.transpose().map_err(|error| format!("invalid regular expression '{source}': {error}"))?;
        Ok(Self { source: source.into(), regex: regex.map(Arc::new) })
    }

    /// Finds the text, in any case.
    pub fn containing(text: &str) -> Result<Self, String> {
        Self::new(&format!("(?i){}", fancy_regex::escape(text)))
    }

    pub fn everything() -> Self {
        Self { source: ".*".into(), regex: None }
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    #[inline]
    pub fn matches(&self, name: &str) -> bool {
        self.regex.as_ref().is_none_or(|regex| regex.is_match(name).unwrap_or(false))
    }

    /// As a permission, an empty pattern grants nothing.
    #[inline]
    pub fn grants(&self, name: &str) -> bool {
        !self.source.is_empty() && self.matches(name)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        Self::new(&source)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source.as_ref().into()
    }
}
