//! A key-value store whose data stays sealed and verified in untrusted memory.
