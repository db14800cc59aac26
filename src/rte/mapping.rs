//! Reads `PMI_process_mapping`, in which a launcher says which ranks share a host.
//!
//! It is `(vector,ITEM,...)`. An item is a block, or `[BLOCK,...]xN` for N rounds of some blocks. A block is `(FIRST,HOSTS,
//! EACH)`, for so many ranks on each of some hosts, or one host's number for a single rank. The whole repeats until every
//! rank has a host.

/// The host of each rank. `None` for a mapping that we do not understand, which says nothing about the hosts.
pub(crate) fn hosts_in(mapping: &str, size: u32) -> Option<Vec<u32>> {
    let mapping: String = mapping.split_whitespace().collect();
    let mut parser = Parser { rest: mapping.strip_prefix("(vector,")?, hosts: Vec::new(), size: size as usize };
    parser.list(Parser::item)?;
    let Parser { rest, hosts, size } = parser;
    (rest == ")" && !hosts.is_empty()).then(|| hosts.iter().copied().cycle().take(size).collect())
}

struct Parser<'a> {
    rest: &'a str,
    /// Never longer than `size`, whatever the numbers say.
    hosts: Vec<u32>,
    size: usize,
}

impl Parser<'_> {
    fn skip(&mut self, text: &str) -> Option<()> {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest)
    }

    fn number_before(&mut self, text: &str) -> Option<u32> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.skip(text).and(digits.parse().ok())
    }

    fn list(&mut self, element: fn(&mut Self) -> Option<()>) -> Option<()> {
        element(self)?;
        while self.skip(",").is_some() {
            element(self)?;
        }
        Some(())
    }

    fn add(&mut self, hosts: impl Iterator<Item = u32>) {
        self.hosts.extend(hosts.take(self.size - self.hosts.len()));
    }

    fn item(&mut self) -> Option<()> {
        if self.skip("[").is_none() {
            return self.block();
        }
        let start = self.hosts.len();
        self.list(Self::block)?;
        self.skip("]x")?;
        let (round, more) = (self.hosts[start..].to_vec(), self.number_before("")?.checked_sub(1)?);
        self.add(round.iter().copied().cycle().take(round.len().saturating_mul(more as usize)));
        Some(())
    }

    fn block(&mut self) -> Option<()> {
        let [first, count, each] = match self.skip("(") {
            Some(()) => [self.number_before(",")?, self.number_before(",")?, self.number_before(")")?],
            None => [self.number_before("")?, 1, 1],
        };
        let hosts = first..first.checked_add(if each == 0 { 0 } else { count })?;
        self.add(hosts.flat_map(|host| std::iter::repeat_n(host, each as usize)));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_form_of_block_is_read_and_the_whole_repeats() {
        let cases: [(&str, &[u32]); 8] = [
            ("(vector,(0,1,1))", &[0, 0]),
            ("(vector,(0,2,2),(2,1,1))", &[0, 0, 1, 1, 2, 0, 0]),
            ("(vector,[(0,2,1)]x2)", &[0, 1, 0, 1]),
            ("(vector,0,(1,1,2),2)", &[0, 1, 1, 2]),
            ("(vector,[(0,1,2),1]x2,2,[3,0]x2)", &[0, 0, 1, 0, 0, 1, 2, 3, 0, 3, 0]),
            (" ( vector , (0, 2, 1), (5,9,0), 7 ) ", &[0, 1, 7]),
            ("(vector,[0,1]x4294967295)", &[0, 1, 0]),
            ("(vector,(1,4000000000,4000000000))", &[1, 1]),
        ];
        for (mapping, hosts) in cases {
            assert_eq!(hosts_in(mapping, hosts.len() as u32).as_deref(), Some(hosts), "{mapping}");
        }
    }

    #[test]
    fn a_mapping_that_is_cut_short_or_strange_gives_no_layout() {
        let strange = ["", "(vector,)", "(vector,(0,1))", "(vector,(0,0,0))", "(vector,(a,b,c))", "(matrix,0)"];
        for bad in strange.into_iter().chain(["(vector,(0,1,2)", "(vector,[0]x0)", "(vector,[0)", "(vector,[[0]x2]x2)"])
        {
            assert_eq!(hosts_in(bad, 2), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_mapping_gives_every_rank_a_host_or_none(
            mapping in r"\(vector(,\[?(\(((0|1|3|4294967295|-1|x)?,){2}[0-3]\)|[0-9é])(\]x[0-9]{1,10})?){0,3}\)?",
        ) {
            prop_assert!(hosts_in(&mapping, 7).is_none_or(|hosts| hosts.len() == 7));
        }
    }
}
