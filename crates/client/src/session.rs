//! What the server remembers about a connection, followed here so that a new one can be made alike.

use zeroize::Zeroizing;

use crate::{Error, ErrorKind, Reply, Result};

type Word = Zeroizing<Vec<u8>>;

#[derive(Clone)]
pub struct Login {
    user: Word,
    password: Word,
}

impl Login {
    pub fn new(user: &[u8], password: &[u8]) -> Self {
        Self { user: user.to_vec().into(), password: password.to_vec().into() }
    }
}

/// What a command does, as far as the client must know.
#[derive(Clone)]
pub enum Effect {
    Reads,
    /// Every command that is not known to be harmless.
    MayWrite,
    Select(u32),
    Auth(Box<Login>),
    Hello(Option<Box<Login>>),
    Reset,
    Multi,
    Exec,
    Discard,
}

const READS: &[&str] = &[
    "get", "mget", "getrange", "strlen", "exists", "type", "ttl", "pttl", "scan", "keys", "dbsize",
    "ping", "echo", "info", "time",
];

/// After these, replies no longer answer requests one for one.
const STREAMS: &[&str] = &["subscribe", "psubscribe", "ssubscribe", "monitor"];

impl Effect {
    pub fn of(command: &[impl AsRef<[u8]>]) -> Result<Self> {
        let word = |index: usize| command.get(index).map_or(&[][..], AsRef::as_ref);
        let is = |index, name: &str| word(index).eq_ignore_ascii_case(name.as_bytes());
        let login = |user, password| Box::new(Login::new(user, password));
        let usage = |message| Err(Error::new(ErrorKind::Usage, message));
        Ok(match command.len() {
            0 => return usage("a command needs a name"),
            _ if READS.iter().any(|name| is(0, name)) => Self::Reads,
            _ if STREAMS.iter().any(|name| is(0, name))
                || is(0, "client") && is(1, "reply") && (is(2, "off") || is(2, "skip")) =>
            {
                return usage("this client cannot send a command that has no reply, or many");
            }
            2 if is(0, "select") => {
                let database = str::from_utf8(word(1)).ok().and_then(|text| text.parse().ok());
                database.map_or(Self::Reads, Self::Select)
            }
            2 if is(0, "auth") => Self::Auth(login(b"default", word(1))),
            3 if is(0, "auth") => Self::Auth(login(word(1), word(2))),
            len if is(0, "hello") => {
                let (mut index, mut found) = (2, None);
                while index < len {
                    if is(index, "auth") {
                        found = Some(login(word(index + 1), word(index + 2)));
                        index += 1;
                    }
                    index += 2;
                }
                Self::Hello(found)
            }
            1 if is(0, "reset") => Self::Reset,
            1 if is(0, "multi") => Self::Multi,
            1 if is(0, "exec") => Self::Exec,
            1 if is(0, "discard") => Self::Discard,
            2 | 3 if is(0, "sealkv") && is(1, "policy") => Self::Reads,
            _ => Self::MayWrite,
        })
    }

    pub fn may_write(&self) -> bool {
        matches!(self, Self::MayWrite | Self::Exec)
    }
}

#[derive(Clone, Default)]
pub struct Session {
    pub login: Option<Login>,
    pub database: u32,
    pub resp3: bool,
    /// The commands queued since a MULTI that is still open.
    transaction: Option<Vec<Effect>>,
}

impl Session {
    /// The commands that bring a new connection to this state, each with a name for errors.
    pub fn set_up(&self) -> Vec<(String, Vec<Word>)> {
        let word = |text: &str| Word::new(text.into());
        let mut steps = Vec::new();
        if let Some(Login { user, password }) = self.login.clone() {
            steps.push(("the login".into(), vec![word("AUTH"), user, password]));
        }
        if self.resp3 {
            steps.push(("HELLO 3".into(), vec![word("HELLO"), word("3")]));
        }
        if self.database != 0 {
            let database = self.database.to_string();
            steps.push((format!("SELECT {database}"), vec![word("SELECT"), word(&database)]));
        }
        steps
    }

    /// Follows a command that got `reply`.
    pub fn observe(&mut self, effect: Effect, reply: &Reply) {
        match (effect, reply) {
            (Effect::Exec, _) => {
                let queued = self.transaction.take().unwrap_or_default();
                if let Reply::Array(replies) = reply {
                    queued.into_iter().zip(replies).for_each(|(one, its)| self.observe(one, its));
                }
            }
            (_, Reply::Error(_)) => {}
            (Effect::Reset, _) => *self = Self::default(),
            (Effect::Discard, _) => self.transaction = None,
            (effect, _) if let Some(queued) = &mut self.transaction => queued.push(effect),
            (Effect::Multi, _) => self.transaction = Some(Vec::new()),
            (Effect::Select(database), _) => self.database = database,
            (Effect::Auth(login), _) => self.login = Some(*login),
            (Effect::Hello(login), _) => {
                self.resp3 = matches!(reply, Reply::Map(_));
                self.login = login.map(|login| *login).or(self.login.take());
            }
            (Effect::Reads | Effect::MayWrite, _) => {}
        }
    }

    /// Forgets an open transaction, as the server does with its connection. Returns whether one was.
    pub fn drop_transaction(&mut self) -> bool {
        self.transaction.take().is_some()
    }
}
