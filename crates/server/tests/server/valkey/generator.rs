//! Random requests whose replies do not depend on when they run.
//!
//! Every expiry is in the past or days away, and no two relative ones are within hours of each other.

use fastrand::Rng;

pub const KEYS: [&str; 8] = ["a", "b", "ab", "n", "f", "", "a*[b]\\", "é\r\n"];

/// Relative expiries are this many seconds apart.
pub const SPACING: i64 = 10_000;

/// Absolute expiries lie beyond this Unix second, and relative ones before it.
pub const FAR_FUTURE: i64 = 1_000_000_000_000;

/// A word in capitals is drawn by [`Generator::fill`].
#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "get KEY", "set KEY VALUE", "set KEY VALUE", "set KEY VALUE OPTIONS", "set KEY VALUE OPTIONS",
    "setnx KEY VALUE", "setex KEY EX VALUE", "psetex KEY PX VALUE", "getset KEY VALUE", "getdel KEY",
    "getex KEY OPTIONS", "mget KEYS", "mset PAIRS", "msetnx PAIRS", "append KEY VALUE", "strlen KEY",
    "setrange KEY INDEX VALUE", "getrange KEY INDEX INDEX", "substr KEY INDEX INDEX", "incr KEY",
    "decr KEY", "incrby KEY INDEX", "decrby KEY INDEX", "incrbyfloat KEY FLOAT", "del KEYS",
    "unlink KEY", "exists KEYS", "touch KEYS", "type KEY", "rename KEY KEY", "renamenx KEY KEY",
    "copy KEY KEY", "copy KEY KEY replace", "copy KEY KEY db DB", "copy KEY KEY db DB replace db DB",
    "move KEY DB", "expire KEY EX CONDITIONS", "pexpire KEY PX CONDITIONS",
    "expireat KEY EXAT CONDITIONS", "pexpireat KEY PXAT CONDITIONS", "persist KEY", "dbsize",
    "select DB", "RARE", "BITS", "BITS", "BITS",
];

#[rustfmt::skip]
const BITS: &[&str] = &[
    "setbit KEY INDEX BIT", "getbit KEY INDEX", "bitcount KEY", "bitcount KEY INDEX", "bitcount KEY INDEX INDEX",
    "bitcount KEY INDEX INDEX UNIT", "bitpos KEY BIT", "bitpos KEY BIT INDEX", "bitpos KEY BIT INDEX INDEX UNIT",
    "bitop and KEY KEYS", "bitop or KEY KEYS", "bitop xor KEY KEY KEY", "bitop not KEY KEY", "bitfield KEY FIELDS",
    "bitfield KEY FIELDS", "bitfield_ro KEY FIELDS", "swapdb DB DB", "object freq KEY",
];

#[rustfmt::skip]
const RARE: &[&str] = &[
    "ping", "ping VALUE", "echo VALUE", "auth JUNK", "auth default JUNK", "auth JUNK JUNK", "reset",
    "hello 4", "hello x", "hello 3 auth nobody JUNK", "hello 2 setname é", "hello 3 nothing",
    "flushdb", "flushdb async", "flushall sync", "wait 0 INDEX", "wait -1 0", "waitaof INDEX 0 INDEX",
    "waitaof 0 -1 0", "client setname JUNK", "client getname", "client setinfo lib-name JUNK",
    "client setinfo lib-ver JUNK", "client setinfo JUNK a", "client reply on", "client reply skip",
    "client reply off", "client no-touch on", "client no-touch off", "client capa JUNK", "client JUNK",
    "config get save", "config get appendonl?", "config get databases databases", "config JUNK",
    "config get maxmemory-policy", "command getkeys mset PAIRS", "command getkeys JUNK KEY",
    "command getkeys get KEYS", "command getkeys client id", "command getkeysandflags rename KEY KEY",
    "command getkeysandflags set KEY VALUE OPTIONS", "command list filterby pattern dbs*",
    "command list filterby JUNK a", "command info x dbsize", "command docs x", "nothing VALUE VALUE",
    "scan 0 count INDEX nothing", "scan x", "scan -1", "scan 0 type nothing", "scan 0 novalues",
];

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "9223372036854775807", "-9223372036854775808", "9223372036854775808", "-9223372036854775807",
    "0", "-1", "+1", "01", "-0", "1.0", " 1", "", "x",
];

#[rustfmt::skip]
const FLOATS: &[&str] = &[
    "inf", "-Infinity", "+INF", "infinit", "nan", "-nan(1)", ".", "1.", ".5", "1e", "1e+", "e1", "--1",
    "1 ", "1..2", "0x", "0x.", "0x.8", "0X1P-3", "0x1p", "1_0", "1e99999999999999999999", "0e999999999999",
    "1.18973149535723176502e4932", "1.18973149535723176515e4932", "3.6e-4951", "1.8e-4951", "1.9e-4951",
    "0x1p-16445", "0x1p-16446", "0x1.1p-16446", "0x1p16383", "0x1p16384", "0x1p-18", "0x3p-18", "-0.0",
    "0x1.0000000000000001p64", "0x1.00000000000000010000000000000000001p64", "0x1.0000000000000003p64",
];

const JUNK: &[&str] = &["", "x", "a b", "nx", "GT", "get", "replace", "é", "1.5", "a\r\nb"];

pub struct Generator {
    pub rng: Rng,
    expiries: i64,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), expiries: 0 }
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].to_owned()
    }

    /// A request, now and then with an argument too few, too many or wrong.
    pub fn request(&mut self) -> Vec<String> {
        let (template, mut words) = (self.pick(TEMPLATES), Vec::new());
        self.expand(&template, &mut words);
        // Cut short, these would describe the server, which is not the same.
        if !matches!(&*words[0].to_lowercase(), "hello" | "command" | "config" | "scan") {
            let index = self.rng.usize(1..=words.len());
            match self.rng.u8(..30) {
                0 => words.truncate(index),
                1 => words.push(self.pick(JUNK)),
                2 if index < words.len() => words[index] = self.pick(JUNK),
                _ => {}
            }
        }
        words
    }

    fn expand(&mut self, template: &str, words: &mut Vec<String>) {
        let options =
            ["nx", "xx", "get", "keepttl", "persist", "ex EX", "px PX", "exat EXAT", "pxat PXAT"];
        let fields =
            ["get TYPE PLACE", "set TYPE PLACE AMOUNT", "incrby TYPE PLACE INDEX", "overflow HOW"];
        for word in template.split(' ') {
            let many = if self.rng.u8(..20) == 0 { 80 } else { 3 };
            let (choices, count): (&[&str], _) = match word {
                "RARE" => (RARE, 1..=1),
                "BITS" => (BITS, 1..=1),
                "FIELDS" => (&fields, 0..=4),
                "KEYS" => (&["KEY"], 1..=many),
                "PAIRS" => (&["KEY VALUE"], 1..=many),
                "OPTIONS" => (&options, 0..=3),
                "CONDITIONS" => (&["nx", "xx", "gt", "lt"], 0..=2),
                _ => {
                    words.push(self.fill(word));
                    continue;
                }
            };
            for _ in 0..self.rng.usize(count) {
                let choice = self.pick(choices);
                self.expand(&choice, words);
            }
        }
    }

    fn fill(&mut self, word: &str) -> String {
        match (word, self.rng.u8(..8)) {
            ("KEY", _) => self.pick(&KEYS),
            ("BIT", 0) => self.pick(&["2", "-1", "x"]),
            ("BIT", _) => self.pick(&["0", "1"]),
            ("AMOUNT", _) => (self.rng.i64(i64::MIN / 2..) >> self.rng.u32(..64)).to_string(),
            ("UNIT", _) => self.pick(&["bit", "BYTE"]),
            ("HOW", _) => self.pick(&["wrap", "sat", "FAIL"]),
            ("TYPE", 0) => self.pick(&["i64", "u63", "i1", "u64", "i0", "I8", "U8"]),
            ("TYPE", _) => format!("{}{}", self.pick(&["i", "u"]), self.rng.u8(1..20)),
            ("PLACE", 0) => self.pick(&["-1", "#-1", "536870912", "40000", "#3000"]),
            ("PLACE", _) => format!("{}{}", self.pick(&["", "#"]), self.rng.u8(..20)),
            ("JUNK", _) => self.pick(JUNK),
            ("DB", 0) => self.pick(&["15", "16", "-1", "2147483648", "x"]),
            ("DB", _) => self.pick(&["0", "1"]),
            ("VALUE" | "INDEX" | "EX" | "PX" | "EXAT" | "PXAT", 0) => self.pick(NUMBERS),
            ("VALUE", 1) | ("FLOAT", _) => self.float(),
            ("VALUE", 2) => {
                let len = self.rng.usize(..20_000) >> self.rng.u32(..8);
                (0..len).map(|_| self.rng.alphabetic()).collect()
            }
            ("VALUE", 3) => self.pick(JUNK),
            ("INDEX", 1) => self.rng.i32(-20_000..20_000).to_string(),
            ("VALUE" | "INDEX", _) => self.rng.i32(-8..12).to_string(),
            ("EXAT" | "PXAT", 1) => "1000".to_owned(),
            ("EXAT", _) => (FAR_FUTURE + self.rng.i64(1..4)).to_string(),
            ("PXAT", _) => {
                (FAR_FUTURE * 1000 + self.rng.i64(2..8) * 500 - self.rng.i64(0..2)).to_string()
            }
            ("EX", _) => self.fresh_seconds().to_string(),
            ("PX", _) => (self.fresh_seconds() * 1000).to_string(),
            (literal, 0) => literal.to_uppercase(),
            (literal, _) => literal.to_owned(),
        }
    }

    /// Steps through the residues of a prime, so that it neither repeats nor only rises.
    fn fresh_seconds(&mut self) -> i64 {
        self.expiries += 1;
        (100 + self.expiries * 382_001 % 1_000_003) * SPACING
    }

    pub fn float(&mut self) -> String {
        let (radix, prefix, marker) =
            if self.rng.u8(..5) == 0 { (16, "0x", 'p') } else { (10, "", 'e') };
        let [whole, fraction] = [(); 2].map(|()| {
            let len =
                if self.rng.u8(..100) == 0 { self.rng.usize(..3500) } else { self.rng.usize(..22) };
            (0..len).map(|_| self.rng.digit(radix)).collect::<String>()
        });
        let sign = self.pick(&["", "", "-", "+"]);
        match self.rng.u8(..8) {
            0 => self.pick(FLOATS),
            1 => format!("{sign}{prefix}{whole}"),
            2 => format!("{sign}{prefix}{whole}.{fraction}{marker}{}", self.rng.i32(-5200..5200)),
            3 | 4 => format!("{sign}{prefix}{whole}.{fraction}{marker}{}", self.rng.i32(-40..20)),
            _ => format!("{sign}{prefix}{whole:.3}.{fraction}"),
        }
    }

    pub fn glob(&mut self, alphabet: &str, max_len: usize) -> String {
        let alphabet: Vec<_> = alphabet.chars().collect();
        (0..self.rng.usize(..=max_len))
            .map(|_| alphabet[self.rng.usize(..alphabet.len())])
            .collect()
    }
}
