//! The two kinds of file in a checkpoint. docs/restart.md specifies them, and later releases must go on reading every
//! version that has been released.

use std::io::{self, Write};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Buffer;

const MAGIC: &str = "ferrule-checkpoint ";
const VERSION: u64 = 1;
const BYTE_ORDER: &str = if cfg!(target_endian = "little") { "little" } else { "big" };
const PIECE: usize = 1 << 20;

/// Which checkpoint a file belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) struct Identity {
    /// The job that took it.
    pub(super) job: u64,
    pub(super) number: u64,
    pub(super) ranks: u64,
}

/// A message that had been sent and not received.
#[derive(Debug, PartialEq)]
pub(super) struct InFlight<T> {
    /// The communicator's place, by age, among those that existed when the program restored its state.
    pub(super) comm: u64,
    pub(super) source: u64,
    pub(super) tag: u64,
    pub(super) data: T,
}

/// What one rank has saved.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Contents<'a> {
    pub(super) regions: Vec<(&'a [u8], &'a [u8])>,
    pub(super) messages: Vec<InFlight<&'a [u8]>>,
}

/// What follows the first line. The error completes a sentence that begins with the file's name.
fn after_version(bytes: &[u8]) -> Result<&[u8], String> {
    let parts = bytes.strip_prefix(MAGIC.as_bytes()).and_then(|rest| {
        let (line, rest) = rest.split_at(rest.iter().take(20).position(|byte| *byte == b'\n')?);
        Some((str::from_utf8(line).ok()?.parse::<u64>().ok()?, &rest[1..]))
    });
    match parts {
        Some((VERSION, rest)) => Ok(rest),
        Some((other, _)) => Err(format!("has format version {other}, but this release reads only version {VERSION}")),
        None => Err("is damaged, or is no file of a checkpoint".into()),
    }
}

fn damaged() -> String {
    "is damaged: its checksum is wrong".into()
}

pub(super) fn manifest(Identity { job, number, ranks }: Identity) -> String {
    let text = format!("{MAGIC}{VERSION}\njob {job}\nnumber {number}\nranks {ranks}\nbyte-order {BYTE_ORDER}\n");
    format!("{text}checksum {:016x}\n", xxh3_64(text.as_bytes()))
}

pub(super) fn read_manifest(bytes: &[u8]) -> Result<Identity, String> {
    after_version(bytes)?;
    let (text, checksum) =
        str::from_utf8(bytes).ok().and_then(|text| text.split_once("checksum ")).ok_or_else(damaged)?;
    if checksum != format!("{:016x}\n", xxh3_64(text.as_bytes())) {
        return Err(damaged());
    }
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    let number = |name| field(name).and_then(|value| value.parse().ok()).ok_or_else(|| format!("lacks its {name}"));
    if field("byte-order") != Some(BYTE_ORDER) {
        return Err(format!("was written on a machine that is not {BYTE_ORDER}-endian"));
    }
    Ok(Identity { job: number("job")?, number: number("number")?, ranks: number("ranks")? })
}

struct Writer<W> {
    to: W,
    checksum: Xxh3,
}

impl<W: Write> Writer<W> {
    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.to.write_all(bytes)
    }

    fn numbers(&mut self, numbers: &[u64]) -> io::Result<()> {
        numbers.iter().try_for_each(|number| self.bytes(&number.to_le_bytes()))
    }

    fn counted(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.numbers(&[bytes.len() as u64]).and_then(|()| self.bytes(bytes))
    }
}

pub(super) fn write_rank(
    to: impl Write,
    (Identity { job, number, ranks }, rank): (Identity, u64),
    regions: &[(String, Buffer)],
    messages: &[InFlight<Vec<u8>>],
) -> io::Result<()> {
    let (mut writer, mut piece) = (Writer { to, checksum: Xxh3::new() }, Vec::new());
    writer.bytes(format!("{MAGIC}{VERSION}\n").as_bytes())?;
    writer.numbers(&[job, number, ranks, rank, regions.len() as u64, messages.len() as u64])?;
    for (name, buffer) in regions {
        writer.counted(name.as_bytes())?;
        writer.numbers(&[buffer.len() as u64])?;
        for offset in (0..buffer.len()).step_by(PIECE) {
            piece.resize(PIECE.min(buffer.len() - offset), 0);
            buffer.read(offset, &mut piece);
            writer.bytes(&piece)?;
        }
    }
    for InFlight { comm, source, tag, data } in messages {
        writer.numbers(&[*comm, *source, *tag])?;
        writer.counted(data)?;
    }
    writer.numbers(&[writer.checksum.digest()])?;
    writer.to.flush()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number(&mut self) -> Option<u64> {
        self.0.split_off(..8).map(|bytes| u64::from_le(bytemuck::pod_read_unaligned(bytes)))
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?.try_into().ok()?;
        self.0.split_off(..len)
    }

    fn file(&mut self) -> Option<((Identity, u64), Contents<'a>)> {
        let identity = Identity { job: self.number()?, number: self.number()?, ranks: self.number()? };
        let (rank, regions, messages) = (self.number()?, self.number()?, self.number()?);
        let regions = (0..regions).map(|_| self.counted().zip(self.counted())).collect::<Option<_>>()?;
        let message = |_| {
            Some(InFlight { comm: self.number()?, source: self.number()?, tag: self.number()?, data: self.counted()? })
        };
        Some(((identity, rank), Contents { regions, messages: (0..messages).map(message).collect::<Option<_>>()? }))
    }
}

pub(super) fn read_rank(bytes: &[u8], expected: (Identity, u64)) -> Result<Contents<'_>, String> {
    let mut reader = Reader(after_version(bytes)?);
    let (summed, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
    if xxh3_64(summed) != u64::from_le_bytes(*checksum) {
        return Err(damaged());
    }
    match reader.file() {
        Some((found, contents)) if found == expected => Ok(contents),
        Some(_) => Err("belongs to another checkpoint or another rank".into()),
        None => Err("is damaged: it ends too soon".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOSE: (Identity, u64) = (Identity { job: 7, number: 3, ranks: 2 }, 1);

    fn rank_file() -> Vec<u8> {
        let (mut bytes, data) = (Vec::new(), *b"some state");
        // SAFETY: the array outlives the buffer.
        let regions = [("grid".to_owned(), unsafe { Buffer::contiguous(data.as_ptr(), data.len()) })];
        write_rank(&mut bytes, WHOSE, &regions, &[InFlight { comm: 2, source: 0, tag: 9, data: vec![1, 2] }]).unwrap();
        bytes
    }

    #[test]
    fn what_is_written_is_read() {
        let messages = vec![InFlight { comm: 2, source: 0, tag: 9, data: &[1, 2][..] }];
        let expected = Contents { regions: vec![(b"grid", b"some state")], messages };
        assert_eq!(read_rank(&rank_file(), WHOSE), Ok(expected));
        assert!(read_rank(&rank_file(), (WHOSE.0, 0)).unwrap_err().contains("another rank"));
        assert_eq!(read_manifest(manifest(WHOSE.0).as_bytes()), Ok(WHOSE.0));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let accepts: [fn(&[u8]) -> bool; 2] =
            [|bytes| read_rank(bytes, WHOSE).is_ok(), |bytes| read_manifest(bytes).is_ok()];
        for (whole, accepts) in [rank_file(), manifest(WHOSE.0).into()].into_iter().zip(accepts) {
            for bit in 0..whole.len() * 8 {
                let mut flipped = whole.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                assert!(!accepts(&flipped) && !accepts(&whole[..bit / 8]), "bit {bit}");
            }
        }
    }

    #[test]
    fn a_later_version_is_named() {
        let refusal = read_manifest(b"ferrule-checkpoint 2\nanything").unwrap_err();
        assert_eq!(refusal, "has format version 2, but this release reads only version 1");
    }
}
