//! `SLOWLOG` and `LATENCY`.

use std::fmt::Write;

use sealkv_resp::parse_integer;

use super::call::is;
use super::{Call, Failure, Outcome};
use crate::timing::Event;

pub(super) fn slowlog_get(call: &mut Call) -> Outcome {
    let count = match call.arguments[2..] {
        [] => 10,
        [count] => parse_integer(count)
            .filter(|&count| count >= -1)
            .ok_or(Failure::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Failure::subcommand_syntax(call.arguments)),
    };
    let records = call.shared.timing.records();
    let entries = records.slow.entries.iter().take(count.try_into().unwrap_or(usize::MAX));
    call.reply.array(entries.len());
    for entry in entries {
        call.reply.array(6);
        [entry.id, entry.unix_seconds, entry.micros]
            .into_iter()
            .for_each(|it| call.reply.integer(it as i64));
        call.reply.array(entry.command.split('|').count());
        entry.command.split('|').for_each(|word| call.reply.bulk(word.to_ascii_uppercase()));
        call.reply.bulk(entry.peer.to_string());
        call.reply.bulk(&*entry.client);
    }
    Ok(())
}

pub(super) fn slowlog_len(call: &mut Call) -> Outcome {
    let len = call.shared.timing.records().slow.entries.len();
    call.reply_count(len)
}

pub(super) fn slowlog_reset(call: &mut Call) -> Outcome {
    call.shared.timing.records().slow.entries = Default::default();
    call.reply_ok()
}

fn write_numbers(call: &mut Call, numbers: &[u64]) {
    numbers.iter().for_each(|&number| call.reply.integer(number as i64));
}

pub(super) fn latest(call: &mut Call) -> Outcome {
    let records = call.shared.timing.records();
    call.reply.array(records.events.len());
    for (name, event) in &records.events {
        let (second, millis) = event.samples.back().copied().unwrap_or_default();
        call.reply.array(6);
        call.reply.bulk(name);
        write_numbers(call, &[second, millis, event.longest, event.sum, event.count]);
    }
    Ok(())
}

fn named_event(call: &Call) -> Option<Event> {
    let name = str::from_utf8(call.arguments[2]).ok()?;
    call.shared.timing.records().events.get(name).cloned()
}

pub(super) fn history(call: &mut Call) -> Outcome {
    let samples = named_event(call).unwrap_or_default().samples;
    call.reply.array(samples.len());
    for sample in samples {
        call.reply.array(2);
        write_numbers(call, &<[u64; 2]>::from(sample));
    }
    Ok(())
}

pub(super) fn graph(call: &mut Call) -> Outcome {
    const WIDTH: u64 = 50;
    let missing =
        || Failure::quoting("ERR No samples available for event '", call.arguments[2], "'");
    let (event, now) = (named_event(call).ok_or_else(missing)?, call.now.unix_micros / 1_000_000);
    let mut text = format!("all-time high {} ms\n", event.longest);
    for (second, millis) in event.samples {
        let bar = "#".repeat((millis * WIDTH).div_ceil(event.longest) as usize);
        let _ = writeln!(text, "{:>7} s ago {millis:>7} ms {bar}", now.saturating_sub(second));
    }
    call.reply.verbatim(text);
    Ok(())
}

pub(super) fn doctor(call: &mut Call) -> Outcome {
    let (records, mut text) = (call.shared.timing.records(), String::new());
    for (name, Event { longest, sum, count, .. }) in &records.events {
        let _ = writeln!(
            text,
            "{name}: {count} spikes, of {} ms on average and {longest} ms at worst.",
            sum / count
        );
    }
    text += &match call.shared.tunables.latency_millis() {
        _ if !text.is_empty() => "SLOWLOG GET names the commands.\n".into(),
        0 => {
            "Nothing is monitored. CONFIG SET latency-monitor-threshold MILLISECONDS starts that.\n"
                .into()
        }
        millis => format!("No command has taken {millis} ms or more.\n"),
    };
    call.reply.verbatim(text);
    Ok(())
}

pub(super) fn reset(call: &mut Call) -> Outcome {
    let (names, mut records) = (&call.arguments[2..], call.shared.timing.records());
    let before = records.events.len();
    records.events.retain(|event, _| !names.is_empty() && !names.contains(&event.as_bytes()));
    call.reply_count(before - records.events.len())
}

pub(super) fn histogram(call: &mut Call) -> Outcome {
    /// More than there are commands. It bounds the time for which the records are held.
    const MAX_NAMES: usize = 1024;
    let names = &call.arguments[2..];
    if names.len() > MAX_NAMES {
        return Err(format!("ERR LATENCY HISTOGRAM takes at most {MAX_NAMES} commands").into());
    }
    call.workspace.timer.publish(call.shared);
    let is_asked = |name: &str| {
        let container = name.split('|').next().unwrap_or(name);
        names.is_empty() || names.iter().any(|asked| is(asked, name) || is(asked, container))
    };
    let records = call.shared.timing.records();
    let chosen = records.commands.iter().filter(|(name, usage)| usage.calls > 0 && is_asked(name));
    call.reply.map(chosen.clone().count());
    for (name, usage) in chosen {
        call.reply.bulk(name);
        call.reply.map(2);
        call.reply.bulk("calls");
        call.reply.integer(usage.calls as i64);
        call.reply.bulk("histogram_usec");
        call.reply.map(usage.cumulative().count());
        usage.cumulative().for_each(|bucket| write_numbers(call, &<[u64; 2]>::from(bucket)));
    }
    Ok(())
}
