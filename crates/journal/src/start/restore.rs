//! Making a store from a backup, or from a folder that another machine sealed.
//!
//! Whoever calls this has checked the owner's authority. All that is slow or likely to fail comes
//! before the old store is fenced.

use sealkv_store_core::Config;
use sealkv_store_core::arena::ArenaSource;
use sealkv_store_core::snapshot::Loader;

use super::load::fill;
use super::stored::{Files, Stored};
use super::trace::Trace;
use crate::chain::{Claim, Head, Record};
use crate::journal::{Core, lock};
use crate::log::writer::Writer;
use crate::{Cause, Origin, Refusal, Report, Surroundings, Terms, Witness, founding, witness};

/// A store that is still serving keeps moving its witness.
const FENCE_TRIES: usize = 64;

/// Where a store is restored to, and how.
pub struct Restore {
    /// An empty folder.
    pub target: Surroundings,
    /// The terms from now on.
    pub terms: Terms,
    /// The witness from now on. It holds this store's record, or none.
    pub witness: Box<dyn Witness>,
    /// The witness so far, if that is another one and is not given up. It is retired.
    pub former_witness: Option<Box<dyn Witness>>,
    /// Whether to go on when no witness says that the source is current.
    pub allow_rollback: bool,
}

impl Stored {
    /// Loads this folder or backup, fences the store that it came from, and writes it to the target
    /// under new keys. The target is then ready for a start.
    ///
    /// # Errors
    /// The source is damaged or, unless that is allowed, not current. The target has a store, or a
    /// witness is away or belongs to another store.
    pub fn restore(
        self,
        order: Restore,
        config: &Config,
        arenas: &mut dyn ArenaSource,
    ) -> Result<Report, Refusal> {
        let Restore { target, terms, mut witness, mut former_witness, allow_rollback } = order;
        let (storage, files) = (&*self.surroundings.storage, self.files()?);
        if !Self::read(target.clone()).is_ok_and(|target| target.is_empty()) {
            let text = "the folder to restore into has a store's files, and nothing is overwritten; name an empty folder";
            return Err(Refusal::new(Cause::Occupied, text));
        }
        let record = read_own(&mut *witness, files)?;
        let former = former_witness.as_mut().map(|it| read_own(&mut **it, files)).transpose()?;
        // Two routes to one witness show the same record.
        let former =
            former.flatten().filter(|former| Some(former.claim) != record.map(|it| it.claim));
        let latest = [record, former].into_iter().flatten().max_by_key(|it| it.claim.term);

        let trace = Trace::follow(storage, files, latest.map(|latest| latest.head))?;
        let verdict = trace.judge(files, latest.as_ref());
        let is_current = verdict.is_ok() && !files.is_backup();
        if !is_current && !allow_rollback {
            let cause = verdict.err().map_or("it is a backup".into(), |it| it.what().to_owned());
            let text = format!(
                "{cause}; to restore it all the same, and lose any later writes, allow a rollback"
            );
            return Err(Refusal::new(Cause::Older, text));
        }

        let (engine, loader) = Loader::new(config, &target.seed()?, &files.manifest, arenas)?;
        let term = latest.map_or(0, |latest| latest.claim.term).saturating_add(1);
        let claim = Claim { store: files.store, term, instance: target.random()? };
        let mut writer = Writer::new(witness, terms, claim);
        let witnessed = record.filter(|it| it.head != Head::MOVED).map_or(0, |it| it.head.file);
        (writer.record, writer.highest) =
            (record, files.next_log().max(witnessed.min(u64::MAX / 2)));
        let highest = writer.highest;
        let core = Core::new(target, engine, writer, trace.time, Origin::Cold);
        fill(&core, storage, files, loader, &trace)?;
        let finished = founding::copy(&core, &mut |_| Ok(()))?;

        let fence = |witness: &mut dyn Witness, known: Record, head: &dyn Fn(Head) -> Head| {
            let mut old = known;
            for _ in 0..FENCE_TRIES {
                let new = Record { claim, head: head(old.head) };
                if witness::swap(witness, Some(&old), &new).map_err(Refusal::witness_away)? {
                    return Ok(new);
                }
                old = read_own(witness, files)?
                    .filter(|_| allow_rollback)
                    .ok_or_else(still_serving)?;
            }
            Err(still_serving())
        };
        if let Some((witness, known)) = former_witness.as_mut().zip(former) {
            fence(&mut **witness, known, &|_| Head::MOVED)?;
        }
        let mut writer = lock(&core.writer);
        if let Some(known) = record {
            // The head stays, so that after a crash here the old folder still starts.
            let same_head = |head: Head| Head { file: head.file.min(highest), ..head };
            writer.record = Some(fence(&mut *writer.witness, known, &same_head)?);
        }
        founding::install(&core, &mut writer, finished)
            .map_err(|it| founding::refusal(&core, it))?;
        writer.abandon();
        Ok(trace.report(files, is_current))
    }
}

fn still_serving() -> Refusal {
    Refusal::new(Cause::Forked, "the old store is still taking writes; stop it, and try again")
}

fn read_own(witness: &mut dyn Witness, files: &Files) -> Result<Option<Record>, Refusal> {
    let record = witness::read(witness).map_err(Refusal::witness_away)?;
    if record.is_some_and(|record| record.claim.store != files.store) {
        let text =
            "the witness belongs to another store; name this store's own witness, or a new one";
        return Err(Refusal::new(Cause::Foreign, text));
    }
    Ok(record)
}
