//! Why a command ends badly: a sentence for the user and an exit code.

use std::io::{self, Write};

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl Failure {
    pub fn usage(message: String) -> Self {
        Self { code: 2, message }
    }

    /// The operating system would not let us do `action`.
    pub fn system(action: &str, error: impl Into<io::Error>) -> Self {
        Self { code: 1, message: format!("cannot {action}: {}", error.into()) }
    }

    /// An end by a signal, with the exit code that a shell would give.
    pub fn signal(number: i32, message: String) -> Self {
        Self { code: 128 + number as u8, message }
    }
}

/// A message of ours as the user sees it.
pub fn line(message: &str) -> String {
    format!("ferrule: {message}\n")
}

pub fn tell(message: &str) {
    // With standard error gone there is nowhere left to complain.
    let _ = io::stderr().write_all(line(message).as_bytes());
}

pub fn warn(message: &str) {
    tell(&format!("warning: {message}"));
}
