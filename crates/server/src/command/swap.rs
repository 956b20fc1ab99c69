//! `SWAPDB`. A key's seal and place depend on its database, so every key of both is moved.

use sealkv_resp::parse_integer;
use sealkv_store_core::{Cursor, Key, Keyspace};

use super::call::Lookup;
use super::transfer::{relocate, spare_name};
use super::{Call, Failure, Outcome};
use crate::collections::Pile;

fn list(call: &mut Call, keyspace: Keyspace, names: &mut Pile) -> Outcome {
    let (mut cursor, mut pushed) = (Cursor::START, Ok(()));
    loop {
        cursor = call.store.scan(keyspace, cursor, &mut |name, _| {
            pushed = pushed.clone().and_then(|()| names.push(name, b"", 0.0));
        })?;
        call.workspace.work += 16;
        if cursor == Cursor::START || pushed.is_err() {
            return pushed;
        }
    }
}

fn exchange(call: &mut Call, keyspaces: [Keyspace; 2], name: &[u8], spare: &Key<'_>) -> Outcome {
    let engine = &call.shared.engine;
    let (a, b) = (engine.key(keyspaces[0], name)?, engine.key(keyspaces[1], name)?);
    let steps: &[_] = match (call.exists(&a, Lookup::Quiet)?, call.exists(&b, Lookup::Quiet)?) {
        (true, true) => &[(&a, spare), (&b, &a), (spare, &b)],
        (true, false) => &[(&a, &b)],
        (false, _) => &[(&b, &a)],
    };
    call.workspace.work += 4 * steps.len();
    for (done, (from, to)) in steps.iter().enumerate() {
        if let Err(failure) = relocate(call, from, to) {
            steps[..done]
                .iter()
                .rev()
                .try_for_each(|(from, to)| relocate(call, to, from).map(drop))?;
            return Err(failure);
        }
    }
    Ok(())
}

pub(super) fn swapdb(call: &mut Call) -> Outcome {
    for (index, which) in [(1, "first"), (2, "second")] {
        let number = parse_integer(call.arguments[index]).and_then(|it| i32::try_from(it).ok());
        number.ok_or_else(|| Failure::because(format!("invalid {which} DB index")))?;
    }
    let keyspaces = [call.database(1)?, call.database(2)?];
    if keyspaces[0] == keyspaces[1] {
        return call.reply_ok();
    }
    let mut names = Pile::new(&call.shared.budget);
    keyspaces.into_iter().try_for_each(|keyspace| list(call, keyspace, &mut names))?;
    names.merge(|first, _| first);
    let spare = spare_name(call, &keyspaces)?;
    let spare = call.shared.engine.key(keyspaces[0], &spare)?;
    for (done, name) in names.names().enumerate() {
        if let Err(failure) = exchange(call, keyspaces, name, &spare) {
            let undo = |name| exchange(call, keyspaces, name, &spare);
            return names.names().take(done).try_for_each(undo).map_or_else(
                |_| Err([failure.text(), b" Some keys have been swapped."].concat().into()),
                |()| Err(failure.clone()),
            );
        }
    }
    call.reply_ok()
}
