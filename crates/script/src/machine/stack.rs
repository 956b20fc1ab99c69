//! Lua's C API, made safe.
//!
//! Lua is built with its API checks on, so a wrong index or type, or a full stack, ends the run.
//! Errors unwind as Rust's own do. What can drop a value from the stack takes `&mut self`, so a
//! string cannot be collected while it is borrowed. That is the reason for each `unsafe` in `api!`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use super::{Image, Run, Text, imports};

/// A place on the stack: from 1 upwards, or from -1 downwards.
pub(crate) type Index = c_int;

pub(crate) const REGISTRY: Index = -10_000;
pub(crate) const GLOBALS: Index = -10_002;
/// Where a closure keeps its [`Native`].
const CODE: Index = GLOBALS - 1;
/// The value that [`Lua::push_closure`] gave to the running function.
pub(crate) const UPVALUE: Index = GLOBALS - 2;

const ALL_RESULTS: c_int = -1;
const FULL_COLLECTION: c_int = 2;

/// A function for Lua. Its arguments are the stack, and it returns how many results it has pushed.
pub(crate) type Native = fn(&mut Lua<'_>) -> Index;

type State = NonNull<c_void>;
type Allocator = unsafe extern "C-unwind" fn(*mut c_void, *mut u8, usize, usize) -> *mut u8;

unsafe extern "C-unwind" {
    fn lua_newstate(allocator: Allocator, data: *mut c_void) -> State;
    fn lua_gettop(state: State) -> Index;
    fn lua_settop(state: State, top: Index);
    fn lua_checkstack(state: State, more: c_int) -> c_int;
    fn lua_insert(state: State, at: Index);
    fn lua_replace(state: State, at: Index);
    fn lua_type(state: State, at: Index) -> c_int;
    fn lua_isnumber(state: State, at: Index) -> c_int;
    fn lua_toboolean(state: State, at: Index) -> c_int;
    fn lua_tonumber(state: State, at: Index) -> f64;
    fn lua_tolstring(state: State, at: Index, len: &mut usize) -> *const u8;
    fn lua_touserdata(state: State, at: Index) -> *const ();
    fn lua_pushnil(state: State);
    fn lua_pushboolean(state: State, value: c_int);
    fn lua_pushnumber(state: State, value: f64);
    fn lua_pushlstring(state: State, bytes: *const u8, len: usize);
    fn lua_pushlightuserdata(state: State, value: *const ());
    fn lua_pushvalue(state: State, at: Index);
    fn lua_pushcclosure(state: State, code: extern "C-unwind" fn(State) -> c_int, values: c_int);
    fn lua_createtable(state: State, elements: c_int, fields: c_int);
    fn lua_rawget(state: State, table: Index);
    fn lua_rawgeti(state: State, table: Index, key: c_int);
    fn lua_rawset(state: State, table: Index);
    fn lua_rawseti(state: State, table: Index, key: c_int);
    fn lua_next(state: State, table: Index) -> c_int;
    fn lua_getmetatable(state: State, at: Index) -> c_int;
    fn lua_setmetatable(state: State, at: Index) -> c_int;
    fn lua_setfenv(state: State, function: Index) -> c_int;
    fn lua_pcall(state: State, arguments: c_int, results: c_int, handler: Index) -> c_int;
    fn lua_concat(state: State, count: c_int);
    fn lua_gc(state: State, what: c_int, data: c_int) -> c_int;
    fn lua_error(state: State) -> !;
    fn luaL_argerror(state: State, at: Index, cause: *const c_char) -> !;
    fn luaL_typerror(state: State, at: Index, expected: *const c_char) -> !;
    fn luaL_where(state: State, level: c_int);
    fn luaL_loadbuffer(state: State, text: *const u8, len: usize, name: *const c_char) -> c_int;
    fn sealkv_open_libraries(state: State);
    fn sealkv_set_read_only(state: State, table: Index, is_read_only: c_int);
    fn sealkv_push_origin(state: State);
}

macro_rules! api {
    ($function:ident($lua:expr $(, $argument:expr)*)) => {
        // SAFETY: See the head of this module.
        unsafe { $function($lua.state $(, $argument)*) }
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    /// Also a place above the top.
    Nil,
    Boolean,
    /// `cjson.null`, the only userdata there is.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
}

impl Type {
    pub fn name(self) -> &'static str {
        ["nil", "boolean", "userdata", "number", "string", "table", "function", "thread"]
            [self as usize]
    }
}

/// The stack of the running function.
pub(crate) struct Lua<'r> {
    state: State,
    pub run: &'r Run<'r>,
}

extern "C-unwind" fn call_native(state: State) -> c_int {
    // SAFETY: Lua calls this with its running thread.
    let mut lua = unsafe { Lua::enter(Some(state)) };
    let code = api!(lua_touserdata(lua, CODE));
    // SAFETY: `push_closure` put it there, and without the debug library no script can change it.
    let results = unsafe { std::mem::transmute::<*const (), Native>(code) }(&mut lua);
    assert!((0..=lua.top()).contains(&results));
    results
}

impl<'r> Lua<'r> {
    /// Without a state it makes one, with the harmless part of Lua's own libraries.
    ///
    /// # Safety
    /// As for `Run::current`, and the state is of that run.
    pub(super) unsafe fn enter(state: Option<State>) -> Self {
        // SAFETY: The caller's promise. The allocator never returns null.
        unsafe {
            let state = state.unwrap_or_else(|| {
                let state = lua_newstate(imports::allocate, ptr::null_mut());
                sealkv_open_libraries(state);
                state
            });
            Self { state, run: Run::current() }
        }
    }

    /// A copy of the state, if it is small enough. No function may be running.
    pub fn image(&mut self) -> Option<Image> {
        api!(lua_gc(self, FULL_COLLECTION, 0));
        self.run.heap.borrow_mut().image(self.state)
    }

    pub fn top(&self) -> Index {
        api!(lua_gettop(self))
    }

    pub fn pop(&mut self, count: Index) {
        api!(lua_settop(self, -count - 1));
    }

    /// Makes room for `more` values, if the stack may grow that far.
    pub fn has_room(&self, more: Index) -> bool {
        api!(lua_checkstack(self, more)) != 0
    }

    /// Moves the top value down to `at`.
    pub fn insert(&mut self, at: Index) {
        api!(lua_insert(self, at));
    }

    /// Pops a value, and puts it in the place of another.
    pub fn replace(&mut self, at: Index) {
        api!(lua_replace(self, at));
    }

    pub fn type_of(&self, at: Index) -> Type {
        match api!(lua_type(self, at)) {
            ..=0 => Type::Nil,
            1 => Type::Boolean,
            3 => Type::Number,
            4 => Type::String,
            5 => Type::Table,
            6 => Type::Function,
            8 => Type::Thread,
            _ => Type::Null,
        }
    }

    pub fn is_true(&self, at: Index) -> bool {
        api!(lua_toboolean(self, at)) != 0
    }

    /// A number, or a string that spells one.
    pub fn number(&self, at: Index) -> Option<f64> {
        let number = api!(lua_tonumber(self, at));
        (number != 0.0 || api!(lua_isnumber(self, at)) != 0).then_some(number)
    }

    /// A string, or a number, which becomes a string in its place.
    pub fn bytes(&self, at: Index) -> Option<&[u8]> {
        let mut len = 0;
        let bytes = api!(lua_tolstring(self, at, &mut len));
        // SAFETY: Strings neither move nor change, and this one stays on the stack.
        (!bytes.is_null()).then(|| unsafe { std::slice::from_raw_parts(bytes, len) })
    }

    pub fn number_argument(&self, at: Index) -> f64 {
        self.number(at).unwrap_or_else(|| api!(luaL_typerror(self, at, c"number".as_ptr())))
    }

    /// `None` if it is nil or missing.
    pub fn optional_number(&self, at: Index) -> Option<f64> {
        (self.type_of(at) != Type::Nil).then(|| self.number_argument(at))
    }

    pub fn bytes_argument(&self, at: Index) -> &[u8] {
        self.bytes(at).unwrap_or_else(|| api!(luaL_typerror(self, at, c"string".as_ptr())))
    }

    /// A copy that can be read while the stack changes.
    pub fn text_argument(&self, at: Index) -> Text<'r> {
        Text::copy_of(self.run, self.bytes_argument(at))
    }

    pub fn push_nil(&self) {
        api!(lua_pushnil(self));
    }

    pub fn push_null(&self) {
        api!(lua_pushlightuserdata(self, ptr::null()));
    }

    pub fn push_boolean(&self, value: bool) {
        api!(lua_pushboolean(self, value.into()));
    }

    pub fn push_number(&self, value: f64) {
        api!(lua_pushnumber(self, value));
    }

    pub fn push_bytes(&self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        api!(lua_pushlstring(self, bytes.as_ptr(), bytes.len()));
    }

    pub fn push_copy(&self, at: Index) {
        api!(lua_pushvalue(self, at));
    }

    /// A new table with room for so many elements.
    pub fn push_table(&self, elements: usize) {
        api!(lua_createtable(self, elements.min(1 << 24) as c_int, 0));
    }

    /// Pops a value, and pushes a function that has it as its [`UPVALUE`].
    pub fn push_closure(&mut self, code: Native) {
        api!(lua_pushlightuserdata(self, code as *const ()));
        self.insert(-2);
        api!(lua_pushcclosure(self, call_native, 2));
    }

    pub fn push_function(&mut self, code: Native) {
        self.push_nil();
        self.push_closure(code);
    }

    /// In an error's handler, pushes `source:line` of the code that raised it, or nil.
    pub fn push_origin(&self) {
        api!(sealkv_push_origin(self));
    }

    /// Pushes a field of a table, without metamethods, and returns its type.
    pub fn get(&self, table: Index, name: impl AsRef<[u8]>) -> Type {
        self.push_bytes(name);
        api!(lua_rawget(self, below_one(table)));
        self.type_of(-1)
    }

    /// Like [`Lua::get`], for an element.
    pub fn get_element(&self, table: Index, position: Index) -> Type {
        api!(lua_rawgeti(self, table, position));
        self.type_of(-1)
    }

    /// Pops a value and its key into a table, without metamethods.
    pub fn set_pair(&mut self, table: Index) {
        api!(lua_rawset(self, table));
    }

    /// Pops a value into a field.
    pub fn set(&mut self, table: Index, name: impl AsRef<[u8]>) {
        self.push_bytes(name);
        self.insert(-2);
        self.set_pair(below_one(table));
    }

    /// Pops a value into an element.
    pub fn set_element(&mut self, table: Index, position: Index) {
        api!(lua_rawseti(self, table, position));
    }

    /// Calls `visit` with each key at -2 and its value at -1, where it must leave them.
    pub fn for_each_pair(&mut self, table: Index, mut visit: impl FnMut(&mut Self)) {
        self.push_nil();
        while api!(lua_next(self, below_one(table))) != 0 {
            visit(self);
            self.pop(1);
        }
    }

    /// Pushes the metatable, if there is one.
    pub fn push_metatable(&self, at: Index) -> bool {
        api!(lua_getmetatable(self, at)) != 0
    }

    /// Pops a table, and makes it the metatable of another.
    pub fn set_metatable(&mut self, table: Index) {
        api!(lua_setmetatable(self, table));
    }

    /// Pops a table, and makes it the globals of a function.
    pub fn set_globals(&mut self, function: Index) {
        api!(lua_setfenv(self, function));
    }

    pub fn set_read_only(&self, table: Index, is_read_only: bool) {
        api!(sealkv_set_read_only(self, table, is_read_only.into()));
    }

    /// Pushes the function that `text` compiles to. If it returns false, it has pushed the error.
    pub fn load(&mut self, text: &[u8], name: &CStr) -> bool {
        api!(luaL_loadbuffer(self, text.as_ptr(), text.len(), name.as_ptr())) == 0
    }

    /// Replaces a function and its arguments by so many results, or by all. If it returns false, it
    /// has left the error instead, after passing it through the function at `handler`, unless that is 0.
    pub fn try_call(&mut self, arguments: Index, results: Option<Index>, handler: Index) -> bool {
        api!(lua_pcall(self, arguments, results.unwrap_or(ALL_RESULTS), handler)) == 0
    }

    /// Raises the value at the top as an error.
    pub fn throw(&self) -> ! {
        api!(lua_error(self))
    }

    /// Raises an error that starts with the caller's place in its script.
    pub fn fail(&self, cause: impl AsRef<[u8]>) -> ! {
        self.has_room(2);
        api!(luaL_where(self, 1));
        self.push_bytes(cause);
        api!(lua_concat(self, 2));
        self.throw()
    }

    pub fn refuse_argument(&self, at: Index, cause: impl Into<Vec<u8>>) -> ! {
        let cause = CString::new(cause).unwrap_or_default();
        api!(luaL_argerror(self, at, cause.as_ptr()))
    }
}

/// The same place once another value has been pushed.
fn below_one(at: Index) -> Index {
    if (REGISTRY + 1..0).contains(&at) { at - 1 } else { at }
}
