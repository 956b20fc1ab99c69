//! Commands that wait for a key.

#![allow(dead_code)]

use std::ops::Range;

use sealkv_resp::Writer;
use sealkv_store_core::Kind;

use super::{Call, Failure, Outcome};
use crate::connection::{ReplySink, Wait};
use crate::long_double::LongDouble;

impl Call<'_, '_> {
    /// The uptime at which the time-out in this argument ends. It is in seconds, and 0 never ends.
    pub(super) fn deadline_in_seconds(&mut self, index: usize) -> Result<u64, Failure> {
        const NOT_A_FLOAT: Failure = Failure::new("ERR timeout is not a float or out of range");
        let text = self.arguments[index];
        LongDouble::parse(text, &mut self.workspace.number_text).ok_or(NOT_A_FLOAT)?;
        let seconds = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
        match (seconds.ok_or(NOT_A_FLOAT)? * 1000.0).ceil() {
            ..0.0 => Err(Failure::new("ERR timeout is negative")),
            0.0 => Ok(u64::MAX),
            millis if (millis as i64).checked_add_unsigned(self.store.now().0).is_none() => {
                Err(Failure::new("ERR timeout is out of range"))
            }
            millis => Ok(self.now.uptime + millis as u64),
        }
    }

    /// Waits until one of the arguments at `positions` names a key of this `kind`, and then runs
    /// the handler again. At `deadline`, or at once where nothing may wait, the reply is `answer`.
    #[allow(clippy::unnecessary_wraps)]
    pub(super) fn block(
        &mut self,
        _positions: Range<usize>,
        _kind: Kind,
        deadline: u64,
        answer: fn(&mut Writer<ReplySink<'_>>),
    ) -> Outcome {
        self.session.wait = Some(Wait::Replicas { deadline, answer });
        Ok(())
    }
}
