//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\`.
//!
//! Only the latest `*` is ever retried, so a match takes at most the product of the two lengths.
//! That can still be hours, so a pattern also has an allowance of steps, which grows with the text
//! that it is shown. The work of one command is thus linear in the keys that it visits.

const FIRST_ALLOWANCE: usize = 1 << 24;
const STEPS_PER_BYTE: usize = 32;

/// The pattern has used up its allowance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooCostly;

pub(crate) struct Glob<'p> {
    pattern: &'p [u8],
    allowance: usize,
    steps: usize,
}

impl<'p> Glob<'p> {
    pub fn new(pattern: &'p [u8]) -> Self {
        Self::with_allowance(pattern, FIRST_ALLOWANCE)
    }

    pub fn with_allowance(pattern: &'p [u8], allowance: usize) -> Self {
        Self { pattern, allowance, steps: 0 }
    }

    /// The steps taken so far.
    pub fn steps(&self) -> usize {
        self.steps
    }

    pub fn matches(&mut self, mut text: &[u8]) -> Result<bool, TooCostly> {
        let mut pattern = self.pattern;
        // In Valkey the empty text matches `*` but not `**`.
        if pattern == b"*" || text.is_empty() {
            return Ok(matches!(pattern, b"*" | b""));
        }
        self.allowance = self.allowance.saturating_add((text.len() + 1) * STEPS_PER_BYTE);
        let mut retry: Option<(&[u8], &[u8])> = None;
        while self.steps < self.allowance {
            self.steps += 1;
            match (pattern, text) {
                ([b'*'], _) | ([], []) => return Ok(true),
                ([b'*', rest @ ..], _) => {
                    pattern = rest;
                    retry = Some((pattern, text));
                    continue;
                }
                (_, []) => return Ok(false),
                (_, [byte, later @ ..]) => {
                    let (matched, rest) = match_one(pattern, *byte);
                    self.steps += pattern.len() - rest.len();
                    if matched {
                        (pattern, text) = (rest, later);
                        continue;
                    }
                }
            }
            let Some((after_star, [_, later @ ..])) = retry else { return Ok(false) };
            (pattern, text) = (after_star, later);
            retry = Some((pattern, text));
        }
        Err(TooCostly)
    }
}

/// Whether the pattern's first element matches `byte`, and what follows that element.
fn match_one(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = match_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    }
}

/// A class that is never closed ends with the pattern.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', only, rest @ ..] => (only, only, rest),
            [low, b'-', high, rest @ ..] => (low, high, rest),
            [only, rest @ ..] => (only, only, rest),
        };
        // Valkey compares signed bytes, and takes a range's ends in either order.
        let [low, high, byte] = [*low, *high, byte].map(u8::cast_signed);
        found |= (low.min(high)..=low.max(high)).contains(&byte);
        class = rest;
    }
}
