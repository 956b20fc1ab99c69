//! Logging in, and the owner's commands.

use sealkv_attest::Ownership;

use super::{Call, Failure, Outcome};
use crate::ownership::Access;

const WRONG_PASSWORD: Failure =
    Failure::new("WRONGPASS invalid username-password pair or user is disabled.");

/// As much work as a whole run, since a policy is parsed and keys are made.
const POLICY_WORK: usize = 1 << 16;

/// Checks a secret under the throttle, which may hold the reply back.
fn throttled<T>(call: &mut Call, check: impl FnOnce() -> Option<T>) -> Result<Option<T>, Failure> {
    call.workspace.work += 16;
    let attempt = call.shared.throttle.attempt(call.session.peer.ip(), call.now.uptime, check);
    let refusal = "ERR too many failed logins from this address; try again in a few seconds";
    let (outcome, answer_at) = attempt.ok_or(Failure::new(refusal))?;
    call.session.silent_until = (answer_at > call.now.uptime).then_some(answer_at);
    if outcome.is_none() {
        call.shared.counters.failed_logins.add(1);
    }
    Ok(outcome)
}

/// A failure leaves the connection with the user that it had.
pub(super) fn log_in(call: &mut Call, name: &[u8], password: &[u8]) -> Outcome {
    let regime = call.regime;
    match regime.ownership {
        // The one user has no password, and so takes any.
        Ownership::Development if name == b"default" => {}
        Ownership::Development => return Err(WRONG_PASSWORD),
        Ownership::Awaited => return Err(Failure::NO_OWNER),
        _ => {
            let user = throttled(call, || regime.log_in(name, password))?;
            call.session.access = Access::User(user.ok_or(WRONG_PASSWORD)?);
        }
    }
    Ok(())
}

pub(super) fn auth(call: &mut Call) -> Outcome {
    match *call.arguments {
        [_, _] if call.regime.ownership == Ownership::Development => {
            return Err(Failure::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        [_, password] => log_in(call, b"default", password)?,
        [_, name, password] => log_in(call, name, password)?,
        _ => return Err(Failure::SYNTAX),
    }
    call.reply_ok()
}

pub(super) fn whoami(call: &mut Call) -> Outcome {
    call.reply.bulk(call.session.access.user_name());
    Ok(())
}

fn require_tls(call: &Call) -> Outcome {
    let refusal =
        "ERR a policy and a credential travel only over TLS; use `sealkv init` or `sealkv policy`";
    if call.session.is_encrypted { Ok(()) } else { Err(Failure::new(refusal)) }
}

pub(super) fn init(call: &mut Call) -> Outcome {
    require_tls(call)?;
    call.workspace.work += POLICY_WORK;
    // The credential exists only in this reply, so there must be room for it.
    call.reply.sink.reserve(2048)?;
    let (regime, credential) = call.shared.succession.init(call.shared, call.arguments[2])?;
    let authority = regime.authority().ok_or(Failure::NO_OWNER)?;
    call.reply.array(3);
    call.reply.bulk(authority.store_id());
    call.reply.bulk(authority.certificate());
    call.reply.bulk(&credential.0[..]);
    // Its TLS session is with the store that was.
    (call.session.ended, call.session.is_owner) = (true, true);
    Ok(())
}

pub(super) fn policy(call: &mut Call) -> Outcome {
    let (regime, arguments) = (call.regime, call.arguments);
    require_tls(call)?;
    if arguments.len() > 5 {
        return Err(Failure::wrong_arity("sealkv|policy"));
    }
    regime.owner.as_ref().ok_or(Failure::NO_OWNER)?;
    // A credential cannot be guessed, so others' failures from the owner's address never delay it.
    let owner = match regime.owner_with(arguments[2]) {
        None => throttled(call, || None)?,
        owner => owner,
    };
    let owner =
        owner.ok_or(Failure::new("WRONGPASS that is not the credential of this store's owner"))?;
    let Some(text) = arguments.get(3) else {
        call.reply.bulk(&*owner.text);
        return Ok(());
    };
    call.workspace.work += POLICY_WORK;
    call.shared.succession.amend(call.shared, owner, text, arguments.get(4).copied())?;
    call.reply_ok()
}
