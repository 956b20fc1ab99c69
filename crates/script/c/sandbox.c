/* Lua 5.1.5 as one unit, with its sources unchanged. Macros around them replace its way to throw,
 * close its known holes and give it read-only tables.
 *
 * Left out are the loader and writer of bytecode, and the libraries io, os, debug and package. */

#include "libc.h"

/* The compiler's name for the meter is also a fuzzer's, so it stays within this unit. */
#define TEXT(name) #name
#define SYMBOL(prefix, name) TEXT(prefix) name
__asm__(".set " SYMBOL(__USER_LABEL_PREFIX__, "__sanitizer_cov_trace_pc") ", "
        SYMBOL(__USER_LABEL_PREFIX__, "sealkv_step"));

#define luaall_c
#define LUA_CORE
#include "luaconf.h"

/* An error unwinds as Rust does, so that it may cross Rust's frames. `LUAI_TRY` has one use, in
 * `luaD_rawrunprotected`, whose parameters are named here. */
#undef LUAI_THROW
#undef LUAI_TRY
#undef luai_jmpbuf
#define LUAI_THROW(L, jump) sealkv_throw()
#define LUAI_TRY(L, jump, body) sealkv_try((void (*)(void *, void *))f, L, ud)
#define luai_jmpbuf int

/* A wrong index or a full stack in a call of the API ends the script. */
#undef luai_apicheck
#define luai_apicheck(L, condition) { if (!(condition)) sealkv_fault(); }

/* This buffer is on the stack. */
#undef LUAL_BUFFERSIZE
#define LUAL_BUFFERSIZE 1024

#include "lua.h"

#include "lcode.c"
#include "ldebug.c"
#include "lfunc.c"
#include "lgc.c"
#include "llex.c"
#include "lmem.c"
#include "lobject.c"
#include "lopcodes.c"
#include "lparser.c"
#include "lstate.c"
#include "ltable.c"
#include "ltm.c"
#include "lundump.h"
#include "lzio.c"

/* Lua hashes at most 32 bytes of a string, so values that are much alike would fill one chain. */
#define luaS_newlstr intern_by_sample
#include "lstring.c"
#undef luaS_newlstr

TString *luaS_newlstr(lua_State *L, const char *bytes, size_t len) {
  if (len < 32) return intern_by_sample(L, bytes, len);
  unsigned hash = sealkv_hash(bytes, len);
  GCObject *known = G(L)->strt.hash[lmod(hash, G(L)->strt.size)];
  for (; known; known = known->gch.next) {
    if (known->ts.tsv.hash != hash || known->ts.tsv.len != len) continue;
    if (memcmp(getstr(&known->ts), bytes, len) != 0) continue;
    /* It may be garbage that the collector has yet to sweep. */
    if (isdead(G(L), known)) changewhite(known);
    return &known->ts;
  }
  return newlstr(L, bytes, len, hash);
}

/* The low bits of a table's flags cache the absence of metamethods. The two high ones start as 11,
 * and only a write changes them, to 00. */
#define HIGH_FLAGS 0xc0
#define READ_ONLY 0x80

static Table *writable(lua_State *L, Table *table) {
  if ((table->flags & HIGH_FLAGS) == READ_ONLY)
    luaG_runerror(L, "Attempt to modify a readonly table");
  return table;
}

#define luaH_set(L, table, key) luaH_set(L, writable(L, table), key)
#define luaH_setnum(L, table, key) luaH_setnum(L, writable(L, table), key)
#define luaU_dump(L, function, writer, data, strip) 1
#include "lapi.c"
#include "lvm.c"

/* CVE-2025-49844: the collector could free a chunk's name while the chunk was parsed. */
static Proto *parse_anchored(lua_State *L, ZIO *input, Mbuffer *buffer, const char *name) {
  setsvalue2s(L, L->top, luaS_new(L, name));
  incr_top(L);
  Proto *function = luaY_parser(L, input, buffer, name);
  L->top--;
  return function;
}

/* What looks like bytecode is parsed as text too. */
#define luaU_undump parse_anchored
#define luaY_parser parse_anchored

/* CVE-2014-5461: a call of a vararg function left no room for the parameters that it fills in. */
#undef luaD_checkstack
#define luaD_checkstack(L, slots) \
  if (L->stack_last - L->top <= (slots) + MAXSTACK) luaD_growstack(L, (slots) + MAXSTACK);
#include "ldo.c"

#include "lauxlib.c"
#include "lstrlib.c"
#include "ltablib.c"

#define lua_setmetatable(L, at) (writable(L, hvalue(index2adr(L, at))), lua_setmetatable(L, at))
#include "lbaselib.c"
#undef lua_setmetatable

/* Without `newproxy` there is no userdata, and so no finalizer. */
static const luaL_Reg harmless_base[] = {
    {"assert", luaB_assert},
    {"collectgarbage", luaB_collectgarbage},
    {"error", luaB_error},
    {"gcinfo", luaB_gcinfo},
    {"getmetatable", luaB_getmetatable},
    {"load", luaB_load},
    {"loadstring", luaB_loadstring},
    {"next", luaB_next},
    {"rawequal", luaB_rawequal},
    {"rawget", luaB_rawget},
    {"rawset", luaB_rawset},
    {"select", luaB_select},
    {"setmetatable", luaB_setmetatable},
    {"tonumber", luaB_tonumber},
    {"tostring", luaB_tostring},
    {"type", luaB_type},
    {"unpack", luaB_unpack},
    {NULL, NULL},
};

void sealkv_open_libraries(lua_State *L) {
  lua_pushvalue(L, LUA_GLOBALSINDEX);
  luaL_register(L, NULL, harmless_base);
  auxopen(L, "ipairs", luaB_ipairs, ipairsaux);
  auxopen(L, "pairs", luaB_pairs, luaB_next);
  luaL_register(L, LUA_COLIBNAME, co_funcs);
  luaopen_table(L);
  luaopen_string(L);
  lua_settop(L, 0);
  /* A collection runs to its end at once. In small steps it falls behind large strings. */
  lua_gc(L, LUA_GCSETSTEPMUL, 0);
}

void sealkv_set_read_only(lua_State *L, int at, int is_read_only) {
  api_check(L, lua_istable(L, at));
  hvalue(index2adr(L, at))->flags = is_read_only ? READ_ONLY : 0;
}

/* Pushes "source:line" for the code that has raised an error, as seen from the error's handler. */
void sealkv_push_origin(lua_State *L) {
  lua_Debug frame;
  for (int level = 1; level <= 2 && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (*frame.what != 'C' || level == 2) {
      lua_pushfstring(L, "%s:%d", frame.source, frame.currentline);
      return;
    }
  }
  lua_pushnil(L);
}
