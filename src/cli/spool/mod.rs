//! Bytes that are kept for a rank's next incarnation: a little in memory, and the rest in a file without a name.

mod storage;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub use self::storage::Storage;

const IN_MEMORY: usize = 64 << 10;

#[derive(Default)]
pub struct Spool {
    storage: Storage,
    file: Option<File>,
    /// The bytes in the file, which `tail` follows.
    written: u64,
    tail: Vec<u8>,
    /// Why it takes no more.
    pub fault: Option<String>,
}

impl Spool {
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), ..Self::default() }
    }

    pub fn end(&self) -> u64 {
        self.written + self.tail.len() as u64
    }

    /// Says whether the bytes were kept. Once some were not, no later ones are.
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        if self.fault.is_none() && self.tail.len() >= IN_MEMORY {
            self.fault = self.write_tail().err().map(|error| error.to_string());
        }
        if self.fault.is_none() {
            self.tail.extend(bytes);
        }
        self.fault.is_none()
    }

    fn write_tail(&mut self) -> io::Result<()> {
        if self.end() > self.storage.limit {
            return Err(io::Error::other(format!(
                "{} bytes are the limit (ft_log_limit, ulimit -f)",
                self.storage.limit
            )));
        }
        let file = self.file.take().map_or_else(|| self.storage.create(), Ok)?;
        self.file.insert(file).write_all_at(&self.tail, self.written)?;
        self.written = self.end();
        self.tail.clear();
        Ok(())
    }

    /// So many bytes from `offset` on, or as many as there are.
    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.written.saturating_sub(offset).min(len as u64) as usize];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, offset))?;
        let rest = self.tail.get(offset.saturating_sub(self.written) as usize..).unwrap_or_default();
        bytes.extend(&rest[..rest.len().min(len - bytes.len())]);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_kept_is_read_back_and_memory_stays_small() {
        let mut spool = Spool::new(&Storage { limit: 300_000, ..Storage::default() });
        let all: Vec<u8> = (0..1_000_000u32).map(|index| (index % 251) as u8).collect();
        let kept = all.chunks(1000).filter(|chunk| spool.push(chunk)).count() * 1000;
        assert!((300_000..400_000).contains(&kept) && spool.tail.len() < 2 * IN_MEMORY);
        assert!(spool.fault.as_ref().unwrap().contains("ft_log_limit"));
        for offset in (0..kept).step_by(7001) {
            assert_eq!(spool.read(offset as u64, 9000).unwrap(), all[offset..kept.min(offset + 9000)]);
        }
    }
}
