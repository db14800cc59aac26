//! Reads `PMI_process_mapping`, in which a launcher says which ranks share a host.

/// Counts the ranks on the host of `rank`.
pub(crate) fn ranks_beside(mapping: &str, rank: u32, size: u32) -> Option<u32> {
    let hosts = hosts_in(mapping, size)?;
    Some(hosts.iter().filter(|host| **host == hosts[rank as usize]).count() as u32)
}

/// The host of each rank, from a mapping like `(vector,(0,2,4),(2,1,1))`: blocks of (first host,
/// hosts, ranks on each), which repeat until every rank has a host.
pub(crate) fn hosts_in(mapping: &str, size: u32) -> Option<Vec<u32>> {
    let fields = mapping.strip_prefix("(vector,")?.split(['(', ')', ',']).filter(|field| !field.is_empty());
    let numbers: Vec<u32> = fields.map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let (blocks, []) = numbers.as_chunks::<3>() else { return None };
    if blocks.iter().any(|&[first, hosts, each]| hosts == 0 || each == 0 || first.checked_add(hosts).is_none()) {
        return None;
    }
    let hosts = blocks.iter().cycle().flat_map(|&[first, hosts, each]| {
        (first..first + hosts).flat_map(move |host| std::iter::repeat_n(host, each as usize))
    });
    (!blocks.is_empty()).then(|| hosts.take(size as usize).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_mapping_repeats_until_every_rank_has_a_host() {
        assert_eq!(ranks_beside("(vector,(0,1,1))", 1, 2), Some(2));
        assert_eq!(ranks_beside("(vector,(0,2,4),(2,1,1))", 8, 10), Some(1));
        assert_eq!(ranks_beside("(vector,(0,2,4),(2,1,1))", 9, 10), Some(5));
        for bad in ["", "(vector,)", "(vector,(0,1))", "(vector,(0,0,0))", "(vector,(a,b,c))"] {
            assert_eq!(ranks_beside(bad, 0, 2), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_mapping_gives_every_rank_a_host_or_none(mapping in r"\(vector(,\(((0|1|3|4294967295|-1|x)?,){2}[0-3]\)){0,3}\)?") {
            prop_assert!(hosts_in(&mapping, 7).is_none_or(|hosts| hosts.len() == 7));
            prop_assert!(ranks_beside(&mapping, 6, 7).is_none_or(|count| (1..=7).contains(&count)));
        }
    }
}
