//! `XINFO`.

use std::ops::Range;

use sealkv_store_core::Collection;
use sealkv_store_core::Direction::Forward;

use super::groups::named_group;
use super::progress::Extent;
use super::{unlimited_if_zero, write_entries};
use crate::collections::stream::groups::{Consumer, Group, Pending};
use crate::collections::stream::{Id, entries};
use crate::collections::{STREAM, Scratch, item};
use crate::command::call::is;
use crate::command::collection::{Reply, count, slice};
use crate::command::keys::NO_SUCH_KEY;
use crate::command::{Call, Failure, Outcome};

/// How much of each list `FULL` shows by default.
const DEFAULT_COUNT: u64 = 10;

/// A stream that is being described.
struct Report<'r, 'e, 's, 'c> {
    row: &'r mut Collection<'e>,
    scratch: &'r mut Scratch<'s>,
    reply: &'r mut Reply<'c>,
}

fn report(call: &mut Call, write: impl FnOnce(&mut Report) -> Outcome) -> Outcome {
    let found =
        call.read_first(STREAM, |row, scratch, reply| write(&mut Report { row, scratch, reply }))?;
    found.ok_or(NO_SUCH_KEY)
}

impl Report<'_, '_, '_, '_> {
    fn number(&mut self, name: &str, number: impl Into<Option<i64>>) {
        self.reply.bulk(name);
        match number.into() {
            Some(number) => self.reply.integer(number),
            None => self.reply.null(),
        }
    }

    fn size(&mut self, name: &str, ranks: &Range<u64>) {
        self.number(name, count(ranks) as i64);
    }

    fn id(&mut self, name: &str, id: Id) {
        self.reply.bulk(name);
        id.write(self.reply);
    }

    /// Writes an array with a map of `fields` for each group or consumer. The first is its name.
    fn each_named<T: Default>(
        &mut self,
        ranks: Range<u64>,
        (read, name_at): (fn(&sealkv_store_core::Item) -> T, usize),
        fields: usize,
        mut write: impl FnMut(&mut Self, T) -> Outcome,
    ) -> Outcome {
        self.reply.array(count(&ranks));
        for rank in ranks {
            self.reply.map(fields);
            self.reply.bulk("name");
            let found = self.scratch.at(self.row, rank, |item, _| {
                item::write_key(self.reply, item, name_at).map(|()| read(item))
            })?;
            write(self, found.unwrap_or_default())?;
        }
        Ok(())
    }

    fn each_group(
        &mut self,
        fields: usize,
        write: impl FnMut(&mut Self, Group) -> Outcome,
    ) -> Outcome {
        let ranks = Group::all(self.row, self.scratch)?;
        self.each_named(ranks, (Group::of, Group::NAME_AT), fields, write)
    }

    /// `write` also gets the ranks of the consumer's pending entries.
    fn each_consumer(
        &mut self,
        group: Group,
        fields: usize,
        mut write: impl FnMut(&mut Self, Consumer, Range<u64>) -> Outcome,
    ) -> Outcome {
        let ranks = group.consumers(self.row, self.scratch)?;
        self.each_named(ranks, (Consumer::of, Consumer::NAME_AT), fields, |report, consumer| {
            let owned = consumer.owner.pending(report.row, report.scratch, Id::ALL)?;
            write(report, consumer, owned)
        })
    }

    fn progress(&mut self, extent: &Extent, group: Group) {
        self.id("last-delivered-id", group.last_id);
        self.number("entries-read", group.entries_read.map(|read| read as i64));
        self.number("lag", extent.lag(group));
    }

    fn pending(&mut self, ranks: Range<u64>, limit: u64, names_owners: bool) -> Outcome {
        self.size("pel-count", &ranks);
        let ranks = slice(ranks, Forward, 0, limit);
        self.reply.bulk("pending");
        self.reply.array(count(&ranks));
        for rank in ranks {
            let pending = Pending::at(self.row, self.scratch, rank)?;
            self.reply.array(3 + usize::from(names_owners));
            pending.id.write(self.reply);
            if names_owners {
                pending.owner.write_name(self.row, self.scratch, self.reply)?;
            }
            self.reply.integer(pending.delivered_at as i64);
            self.reply.integer(pending.deliveries as i64);
            self.reply.sink.check()?;
        }
        Ok(())
    }

    fn in_full(&mut self, extent: &Extent, all: Range<u64>, limit: u64) -> Outcome {
        self.reply.bulk("entries");
        write_entries(self.row, self.scratch, self.reply, slice(all, Forward, 0, limit), Forward)?;
        self.reply.bulk("groups");
        self.each_group(7, |report, group| {
            report.progress(extent, group);
            let pending = group.pending(report.row, report.scratch, Id::ALL)?;
            report.pending(pending, limit, true)?;
            report.reply.bulk("consumers");
            report.each_consumer(group, 5, |report, consumer, owned| {
                report.number("seen-time", consumer.seen_at as i64);
                report.number("active-time", consumer.active_at.map_or(-1, |time| time as i64));
                report.pending(owned, limit, false)
            })
        })
    }

    fn in_short(&mut self, all: Range<u64>) -> Outcome {
        let groups = Group::all(self.row, self.scratch)?;
        self.size("groups", &groups);
        for (name, rank) in [("first-entry", all.start), ("last-entry", all.end - 1)] {
            self.reply.bulk(name);
            if all.is_empty() {
                self.reply.null();
            } else {
                self.scratch.at(self.row, rank, |item, _| entries::write(self.reply, item))?;
            }
        }
        Ok(())
    }
}

pub(in crate::command) fn stream(call: &mut Call) -> Outcome {
    let limit = match call.arguments[3..] {
        [] => Ok(None),
        [full] if is(full, "full") => Ok(Some(DEFAULT_COUNT)),
        [full, option, _] if is(full, "full") && is(option, "count") => call
            .integer(5)
            .map(|limit| Some(limit.try_into().map_or(DEFAULT_COUNT, unlimited_if_zero))),
        _ => Err(Failure::subcommand_syntax(call.arguments)),
    };
    report(call, |report| {
        let (limit, extent) = (limit?, Extent::read(report.row, report.scratch)?);
        let all = report.row.len() - extent.len..report.row.len();
        let blocks = entries::blocks(report.row, report.scratch, all.clone())? as i64;
        report.reply.map(if limit.is_some() { 9 } else { 10 });
        report.size("length", &all);
        report.number("radix-tree-keys", blocks);
        report.number("radix-tree-nodes", blocks + 1);
        report.id("last-generated-id", extent.metadata.last_id);
        report.id("max-deleted-entry-id", extent.metadata.max_deleted_id);
        report.number("entries-added", extent.metadata.entries_added as i64);
        report.id("recorded-first-entry-id", extent.first_id);
        match limit {
            Some(limit) => report.in_full(&extent, all, limit),
            None => report.in_short(all),
        }
    })
}

pub(in crate::command) fn groups(call: &mut Call) -> Outcome {
    report(call, |report| {
        let extent = Extent::read(report.row, report.scratch)?;
        report.each_group(6, |report, group| {
            let consumers = group.consumers(report.row, report.scratch)?;
            let pending = group.pending(report.row, report.scratch, Id::ALL)?;
            report.size("consumers", &consumers);
            report.size("pending", &pending);
            report.progress(&extent, group);
            Ok(())
        })
    })
}

pub(in crate::command) fn consumers(call: &mut Call) -> Outcome {
    let (arguments, now) = (call.arguments, call.store.now().0);
    let since = |time: u64| now.saturating_sub(time) as i64;
    report(call, |report| {
        let group = named_group(report.row, report.scratch, arguments)?;
        report.each_consumer(group, 4, |report, consumer, owned| {
            report.size("pending", &owned);
            report.number("idle", since(consumer.seen_at));
            report.number("inactive", consumer.active_at.map_or(-1, since));
            Ok(())
        })
    })
}
