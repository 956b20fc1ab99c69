//! Compiles and runs programs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::host::STEPS_PER_WORK;
use crate::images::Images;
use crate::libraries::{self, registration};
use crate::machine::{self, Allowance, GLOBALS, Heap, Lua, Stop, Type};
use crate::{Flags, Host, header, replies};

const MIB: usize = 1024 * 1024;

/// The most bytes of a script's own text that an error repeats.
const MAX_QUOTED: usize = 32 * 1024;

/// Where a compiled state has the handler of errors, and the script or the library's functions.
const HANDLER: i32 = 1;
const CODE: i32 = 2;

/// What an [`Interpreter`] may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The steps of one run. A step is a basic block of the interpreter's machine code.
    pub steps: u64,
    /// The bytes of one run.
    pub memory: usize,
    /// The bytes of compiled programs that are kept between runs.
    pub cache: usize,
}

impl Limits {
    /// The steps of one run, in the units of [`Interpreter::take_work`].
    #[must_use]
    pub fn work(&self) -> usize {
        (self.steps / STEPS_PER_WORK as u64) as usize
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 400_000_000, memory: 64 * MIB, cache: 8 * MIB }
    }
}

/// The text of an error reply, its code first. It may quote a script, so it has no `Debug`.
pub struct Error(pub Vec<u8>);

impl Error {
    pub(crate) fn quoting(before: &str, quoted: &[u8], after: &str) -> Self {
        Self([before.as_bytes(), clip(quoted), after.as_bytes()].concat())
    }
}

fn clip(text: &[u8]) -> &[u8] {
    replies::c_string(&text[..text.len().min(MAX_QUOTED)])
}

impl From<&str> for Error {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// Stands for one text, so that it need not be compiled for every run.
pub struct Program {
    id: u64,
    is_library: bool,
}

impl Program {
    /// For a script that `EVAL` runs.
    #[must_use]
    pub fn script() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), is_library: false }
    }

    /// For a library of functions.
    #[must_use]
    pub fn library() -> Self {
        Self { is_library: true, ..Self::script() }
    }
}

/// What a library has registered.
pub struct Function {
    /// Letters, digits and underscores.
    pub name: String,
    /// Its author's words, if any.
    pub description: Option<Vec<u8>>,
    /// What it declares.
    pub flags: Flags,
}

/// What a client asks to run.
pub struct Invocation<'a> {
    /// Which of those that [`Interpreter::compile`] listed. A script ignores it.
    pub function: usize,
    /// `KEYS`, or a function's first parameter.
    pub keys: &'a [&'a [u8]],
    /// `ARGV`, or a function's second parameter.
    pub arguments: &'a [&'a [u8]],
    /// Another thread sets this to end the run.
    pub is_killed: &'a AtomicBool,
}

/// Runs one program at a time. Interpreters of one process take turns.
pub struct Interpreter {
    heap: Heap,
    images: Images,
    limits: Limits,
    steps: u64,
}

impl Interpreter {
    /// It takes no memory before its first program, and none that `allowance` has not agreed to.
    #[must_use]
    pub fn new(limits: Limits, allowance: Allowance) -> Self {
        let heap = Heap::new(limits.memory, allowance);
        Self { heap, images: Images::new(limits.cache), limits, steps: 0 }
    }

    /// Compiles a script, or compiles a library and has it register its functions.
    /// A program must always come with the same text.
    ///
    /// # Errors
    /// The text is faulty, or has reached a limit.
    pub fn compile(&mut self, program: &Program, text: &[u8]) -> Result<Vec<Function>, Error> {
        self.enter(program, text, None, |lua| match program.is_library {
            true => registration::list(lua, CODE),
            false => Ok(Vec::new()),
        })
    }

    /// Runs a script or a function, and gives its result to the host.
    ///
    /// # Errors
    /// As for [`Interpreter::compile`], or it has raised an error. What its commands did stays done,
    /// and the host must drop what it has of the reply.
    pub fn run(
        &mut self,
        program: &Program,
        text: &[u8],
        invocation: &Invocation<'_>,
        host: &mut dyn Host,
    ) -> Result<(), Error> {
        self.enter(program, text, Some((host, invocation.is_killed)), |lua| {
            match program.is_library {
                true => registration::push_callback(lua, CODE, invocation.function),
                false => lua.push_copy(CODE),
            }
            for strings in [invocation.keys, invocation.arguments] {
                lua.push_table(strings.len());
                for (position, string) in (1..).zip(strings) {
                    lua.push_bytes(string);
                    lua.set_element(-2, position);
                }
            }
            if !program.is_library {
                lua.set_read_only(GLOBALS, false);
                lua.set(GLOBALS, "ARGV");
                lua.set(GLOBALS, "KEYS");
                lua.set_read_only(GLOBALS, true);
            }
            if !lua.try_call(if program.is_library { 2 } else { 0 }, Some(1), HANDLER) {
                return Err(raised(lua, "", true));
            }
            replies::write(lua);
            Ok(())
        })
    }

    /// What it has done since this was last asked, its commands included. A small command would count 1.
    pub fn take_work(&mut self) -> usize {
        (std::mem::take(&mut self.steps) / STEPS_PER_WORK as u64) as usize
    }

    /// Frees what it keeps of compiled programs.
    pub fn forget(&mut self) {
        self.images.clear(&mut self.heap);
    }

    /// Runs `body` on a state in which the program has just been compiled.
    fn enter<T>(
        &mut self,
        program: &Program,
        text: &[u8],
        client: Option<(&mut dyn Host, &AtomicBool)>,
        body: impl FnOnce(&mut Lua<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (image, is_compiled) = self.images.nearest(program.id);
        let (mut blank, mut compiled) = (None, None);
        let (outcome, steps) =
            machine::execute(&mut self.heap, image, self.limits.steps, client, |lua| {
                if image.is_none() {
                    libraries::open(lua);
                    lua.push_function(locate_error);
                    blank = lua.image();
                }
                if !is_compiled {
                    load(lua, program, header::split(text).1)?;
                    compiled = lua.image();
                }
                body(lua)
            });
        self.steps += steps;
        for (program, image) in [(None, blank), (Some(program.id), compiled)] {
            image.into_iter().for_each(|image| self.images.add(&mut self.heap, program, image));
        }
        outcome.unwrap_or_else(|stop| Err(self.explain(stop)))
    }

    fn explain(&self, stop: Stop) -> Error {
        let Limits { steps, memory, .. } = self.limits;
        let cause = match stop {
            Stop::Killed => {
                return "ERR Script killed by user with SCRIPT KILL or FUNCTION KILL".into();
            }
            Stop::Steps => format!("it took more than {steps} steps"),
            Stop::Memory => format!("it needed more than {} MiB of memory", memory / MIB),
            Stop::Budget => "the server's buffer budget has no room for it".into(),
            Stop::Stack => "its calls, patterns or data nest too deeply".into(),
            Stop::Fault => "the interpreter failed a check of its own".into(),
        };
        Error::quoting("ERR the script was stopped because ", cause.as_bytes(), "")
    }
}

/// Pushes the script's function, or the library's functions.
fn load(lua: &mut Lua<'_>, program: &Program, code: &[u8]) -> Result<(), Error> {
    let (name, context) = match program.is_library {
        true => (c"@user_function", "ERR Error compiling function: "),
        false => (c"@user_script", "ERR Error compiling script (new function): "),
    };
    if !lua.load(code, name) {
        return Err(Error::quoting(context, lua.bytes(-1).unwrap_or_default(), ""));
    }
    if program.is_library && !registration::run(lua, HANDLER) {
        return Err(raised(lua, "ERR Error registering functions: ", false));
    }
    Ok(())
}

/// Turns an uncaught error into a table of its text and its origin.
fn locate_error(lua: &mut Lua<'_>) -> i32 {
    lua.push_table(3);
    match lua.type_of(1) {
        Type::Table if lua.get(1, "err") == Type::String => {}
        Type::Table => {
            lua.pop(1);
            lua.push_bytes("ERR unknown error");
        }
        kind => {
            let text = match kind {
                Type::Boolean if lua.is_true(1) => b"true",
                Type::Boolean => &b"false"[..],
                _ => lua.bytes(1).unwrap_or(kind.name().as_bytes()),
            };
            lua.push_bytes(Error::quoting("ERR ", text, "").0);
        }
    }
    lua.set_element(-2, 1);
    lua.push_origin();
    lua.set_element(-2, 2);
    1
}

/// The reply for the error at the top of the stack.
fn raised(lua: &Lua<'_>, context: &str, with_origin: bool) -> Error {
    if lua.type_of(-1) != Type::Table {
        // The handler itself has failed.
        return Error::quoting("ERR ", lua.bytes(-1).unwrap_or_default(), "");
    }
    lua.get_element(-1, 1);
    lua.get_element(-2, 2);
    let mut error = Error::quoting(context, lua.bytes(-2).unwrap_or_default(), "");
    if let Some(origin) = lua.bytes(-1).filter(|_| with_origin) {
        error.0.extend(Error::quoting(" script: on ", origin, ".").0);
    }
    error
}
