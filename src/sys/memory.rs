//! How much more memory this process can be given. The kernel refuses no request for shared memory: it kills a process
//! instead, so whoever wants much must ask here first.

use std::fs::read_to_string;
use std::path::Path;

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
    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let text = "file_mapped 1\nfile 2\nMemAvailable:    3 kB\n";
        assert_eq!(["file", "MemAvailable:", "anon"].map(|name| super::field(text, name)), [Some(2), Some(3), None]);
    }
}
