/* The C library as Lua sees it. An enclave has none, and these are the same in every mode: they
 * know no locale, and their work is metered. The rest of libc is named only by functions that
 * nothing calls, such as `loadfile`, which the linker drops. */

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In src/machine/imports.rs. */
void sealkv_charge(size_t steps);
_Noreturn void sealkv_fault(void);
_Noreturn void sealkv_throw(void);
void sealkv_try(void (*body)(void *, void *), void *state, void *data);
unsigned sealkv_hash(const char *bytes, size_t len);
double sealkv_floor(double number);
double sealkv_pow(double base, double exponent);
double sealkv_strtod(const char *text, char **end);
unsigned long sealkv_strtoul(const char *text, char **end, int base);
void sealkv_print_integer(char *out, size_t room, const char *format, long long value);
void sealkv_print_double(char *out, size_t room, const char *format, double value);
void sealkv_print_string(char *out, size_t room, const char *format, const char *value);
void sealkv_print_pointer(char *out, size_t room, const char *format, const void *value);

static int within(int c, int first, int last) { return first <= c && c <= last; }

static int is_lower(int c) { return within(c, 'a', 'z'); }
static int is_upper(int c) { return within(c, 'A', 'Z'); }
static int is_digit(int c) { return within(c, '0', '9'); }
static int is_alpha(int c) { return is_lower(c) || is_upper(c); }
static int is_alnum(int c) { return is_alpha(c) || is_digit(c); }
static int is_xdigit(int c) { return is_digit(c) || within(c | 32, 'a', 'f'); }
static int is_space(int c) { return c == ' ' || within(c, '\t', '\r'); }
static int is_cntrl(int c) { return c == 127 || within(c, 0, 31); }
static int is_punct(int c) { return within(c, '!', '~') && !is_alnum(c); }
static int to_lower(int c) { return is_upper(c) ? c + 32 : c; }
static int to_upper(int c) { return is_lower(c) ? c - 32 : c; }

static int mem_cmp(const void *left, const void *right, size_t len) {
  sealkv_charge(len / 16);
  return memcmp(left, right, len);
}

static void *mem_chr(const char *text, int c, size_t len) {
  for (; len > 0; text++, len--)
    if (*text == (char)c) return (void *)text;
  return NULL;
}

static char *str_chr(const char *text, int c) {
  for (; *text != (char)c; text++)
    if (!*text) return NULL;
  return (char *)text;
}

static size_t str_length(const char *text) { return str_chr(text, 0) - text; }

static size_t str_cspn(const char *text, const char *set) {
  size_t len = 0;
  while (!str_chr(set, text[len])) len++;
  return len;
}

static char *str_pbrk(const char *text, const char *set) {
  text += str_cspn(text, set);
  return *text ? (char *)text : NULL;
}

static int str_cmp(const char *left, const char *right) {
  while (*left && *left == *right) left++, right++;
  return (unsigned char)*left - (unsigned char)*right;
}

static void str_ncpy(char *to, const char *from, size_t len) {
  for (; len > 0; len--) *to++ = *from ? *from++ : 0;
}

static void str_ncat(char *to, const char *from, size_t len) {
  to += str_length(to);
  for (; len > 0 && *from; len--) *to++ = *from++;
  *to = 0;
}

#undef islower
#undef isupper
#undef isdigit
#undef isalpha
#undef isalnum
#undef isxdigit
#undef isspace
#undef iscntrl
#undef ispunct
#undef tolower
#undef toupper
#undef sprintf
#undef strcat
#undef strcpy
#undef strncat
#undef strncpy

#define islower is_lower
#define isupper is_upper
#define isdigit is_digit
#define isalpha is_alpha
#define isalnum is_alnum
#define isxdigit is_xdigit
#define isspace is_space
#define iscntrl is_cntrl
#define ispunct is_punct
#define tolower to_lower
#define toupper to_upper
#define memchr mem_chr
#define memcmp mem_cmp
#define strchr str_chr
#define strcmp str_cmp
#define strcoll str_cmp
#define strcspn str_cspn
#define strlen str_length
#define strncat str_ncat
#define strncpy str_ncpy
#define strpbrk str_pbrk
#define strcat(to, from) str_ncat(to, from, (size_t)-1)
#define strcpy(to, from) str_ncpy(to, from, str_length(from) + 1)
#define strtod sealkv_strtod
#define strtoul sealkv_strtoul
#define floor sealkv_floor
#define pow sealkv_pow
#define localeconv() NULL
#define exit(status) sealkv_fault()

/* Lua prints one value at a time, and always into an array. */
#define sprintf(out, format, value)           \
  _Generic((value),                           \
      double: sealkv_print_double,            \
      const char *: sealkv_print_string,      \
      void *: sealkv_print_pointer,           \
      default: sealkv_print_integer)(out, sizeof(out), format, value)
