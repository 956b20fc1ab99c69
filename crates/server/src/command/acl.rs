//! The subcommands of `ACL` that help to write a policy.

use super::call::is;
use super::introspection::with_subcommands;
use super::{Call, Categories, Failure, Outcome};

const DEFAULT_PASSWORD_BITS: usize = 256;
const MAX_PASSWORD_BITS: usize = 4096;

pub(super) fn cat(call: &mut Call) -> Outcome {
    let all = Categories::ALL.names().map(|name| &name[1..]);
    let names: Vec<_> = match call.arguments[2..] {
        [] => all.collect(),
        [wanted] if all.clone().any(|name| is(wanted, name)) => {
            with_subcommands().filter(|it| it.is_in(wanted)).map(|it| it.name).collect()
        }
        [wanted] => return Err(Failure::quoting("ERR Unknown category '", wanted, "'")),
        _ => return Err(Failure::subcommand_syntax(call.arguments)),
    };
    call.workspace.work += 16;
    call.reply.array(names.len());
    names.into_iter().for_each(|name| call.reply.bulk(name));
    Ok(())
}

pub(super) fn genpass(call: &mut Call) -> Outcome {
    let bits = match call.arguments.len() {
        2 => DEFAULT_PASSWORD_BITS,
        3 => usize::try_from(call.integer(2)?).unwrap_or(0),
        _ => return Err(Failure::subcommand_syntax(call.arguments)),
    };
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(Failure::because(format!(
            "ACL GENPASS argument must be the number of bits for the output password, a positive \
             number up to {MAX_PASSWORD_BITS}"
        )));
    }
    let digits = &mut [0; MAX_PASSWORD_BITS / 4][..bits.div_ceil(4)];
    call.shared.platform.fill_random(digits)?;
    digits.iter_mut().for_each(|digit| *digit = b"0123456789abcdef"[usize::from(*digit % 16)]);
    call.reply.bulk(digits);
    Ok(())
}
