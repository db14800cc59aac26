//! How much more memory this process can be given. The kernel refuses no request for shared memory: it kills a process
//! instead, so whoever wants much must ask here first.

use std::fs::read_to_string;
use std::ops::Range;
use std::path::Path;

use crate::shared::page_size;

/// The bytes that are free or reclaimable, on the host and within the limit of each enclosing cgroup.
pub fn available() -> u64 {
    let host = read_to_string("/proc/meminfo")
        .ok()
        .and_then(|text| Some((field(&text, "MemAvailable:")? + field(&text, "SwapFree:")?) * 1024));
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let in_groups = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, names) = match controllers {
            "" => ("/sys/fs/cgroup", ["memory.max", "memory.current", ""]),
            "memory" => ("/sys/fs/cgroup/memory", ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"]),
            _ => return None,
        };
        Path::new(group).ancestors().filter_map(|group| room_in(&format!("{root}{}", group.display()), names)).min()
    });
    in_groups.chain(host).min().unwrap_or(u64::MAX)
}

/// Whether the kernel may refuse a page of shared memory when it is first touched, which raises `SIGBUS`. It does so
/// only under strict accounting, which is assumed if the setting cannot be read.
pub fn is_strictly_accounted() -> bool {
    !read_to_string("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| matches!(mode.trim(), "0" | "1"))
}

/// How much of a shared mapping, which starts a page, has no memory behind it.
pub fn absent_bytes(mapped: &Range<usize>) -> usize {
    let mut pages = [0u8; 4096];
    let step = pages.len() * page_size();
    let absent_pages = |start: usize| {
        let len = step.min(mapped.end - start);
        // SAFETY: the call stores one byte for each page, and only looks at the range.
        let failed = unsafe { libc::mincore(start as *mut _, len, pages.as_mut_ptr()) } != 0;
        pages[..len.div_ceil(page_size())].iter().filter(|&&state| failed || state & 1 == 0).count()
    };
    mapped.clone().step_by(step).map(absent_pages).sum::<usize>() * page_size()
}

/// `None` if the cgroup has no limit.
fn room_in(folder: &str, [limit, usage, prefix]: [&str; 3]) -> Option<u64> {
    let read = |name: &str| read_to_string(format!("{folder}/{name}")).ok();
    let number = |name| read(name)?.trim().parse::<u64>().ok();
    let (limit, usage, statistics) = (number(limit)?, number(usage)?, read("memory.stat").unwrap_or_default());
    let cache =
        ["active_file", "inactive_file"].map(|name| field(&statistics, &format!("{prefix}{name}")).unwrap_or(0));
    Some(limit.saturating_sub(usage.saturating_sub(cache.iter().sum())))
}

/// The number after `name` on the line that starts with that word.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use crate::shared::{SharedFile, page_size};

    #[test]
    fn pages_are_absent_until_they_are_touched() {
        let len = 5000 * page_size();
        let mapping = SharedFile::create("test", len as u64).unwrap().map(0, len).unwrap();
        let range = mapping.as_ptr() as usize..mapping.as_ptr() as usize + len;
        assert_eq!(super::absent_bytes(&range), len);
        // SAFETY: the mapping is ours, and that long.
        unsafe { mapping.as_mut_ptr().write_bytes(1, len) };
        assert_eq!(super::absent_bytes(&range), 0);
    }

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let text = "file_mapped 1\nfile 2\nMemAvailable:    3 kB\n";
        assert_eq!(["file", "MemAvailable:", "anon"].map(|name| super::field(text, name)), [Some(2), Some(3), None]);
    }
}
