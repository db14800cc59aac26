//! `MPI_Dims_create`. Of all factorizations it takes the one whose largest and smallest factors are closest, and among
//! those the one whose small factors are largest.

use crate::Result;

/// Fills the zeros in `dims`, in descending order, so that their product is `nodes`.
pub fn fill(nodes: i32, dims: &mut [i32]) -> Result<()> {
    require!(nodes > 0, Arg, "nnodes is {nodes}, but must be positive");
    let mut rest = nodes;
    for (index, &len) in dims.iter().enumerate().filter(|(_, len)| **len != 0) {
        require!(len > 0, Dims, "dims[{index}] is {len}, but must not be negative");
        require!(rest % len == 0, Dims, "nnodes is {nodes}, which is not a multiple of the given dims");
        rest /= len;
    }
    let free: Vec<_> = dims.iter_mut().filter(|len| **len == 0).collect();
    require!(!free.is_empty() || rest == 1, Dims, "nnodes is {nodes}, but the product of dims is {}", nodes / rest);
    let factors = balance(rest as u32, free.len());
    free.into_iter().zip(factors).for_each(|(len, factor)| *len = factor as i32);
    Ok(())
}

fn balance(number: u32, count: usize) -> Vec<u32> {
    let small = (1..=number.isqrt()).filter(|divisor| number.is_multiple_of(*divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let (mut primes, mut rest) = (Vec::new(), number);
    for &divisor in &divisors[1..] {
        while rest.is_multiple_of(divisor) {
            primes.insert(0, divisor);
            rest /= divisor;
        }
    }
    if count >= primes.len() {
        primes.resize(count, 1);
        return primes;
    }
    let mut search = Search { divisors, primes, chosen: Vec::new(), best: Vec::new(), spread: u32::MAX };
    search.extend(number, count as u32);
    search.best
}

struct Search {
    /// Ascending.
    divisors: Vec<u32>,
    /// Descending.
    primes: Vec<u32>,
    chosen: Vec<u32>,
    best: Vec<u32>,
    spread: u32,
}

impl Search {
    /// Tries the ways to write `rest` as `count` more factors, none larger than the last chosen.
    fn extend(&mut self, rest: u32, count: u32) {
        let largest_prime = self.primes.iter().copied().find(|prime| rest.is_multiple_of(*prime)).unwrap_or(1);
        let least =
            self.divisors.partition_point(|&factor| factor < largest_prime || factor.saturating_pow(count) < rest);
        for index in least..self.divisors.len() {
            let factor = self.divisors[index];
            let first = self.chosen.first().copied().unwrap_or(factor);
            // To do as well, every later factor must reach this.
            let floor = first.saturating_sub(self.spread);
            let is_hopeless = factor.saturating_mul(floor.saturating_pow(count - 1)) > rest;
            if is_hopeless || self.chosen.last().is_some_and(|last| factor > *last) {
                return;
            }
            if rest.is_multiple_of(factor) && factor >= floor {
                self.chosen.push(factor);
                if count > 1 {
                    self.extend(rest / factor, count - 1);
                } else if first - factor < self.spread || self.chosen.iter().rev().gt(self.best.iter().rev()) {
                    (self.best, self.spread) = (self.chosen.clone(), first - factor);
                }
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::balance;

    fn every_way(number: u32, count: usize, most: u32) -> Vec<Vec<u32>> {
        if count == 0 {
            return if number == 1 { vec![Vec::new()] } else { Vec::new() };
        }
        let after = |first| {
            every_way(number / first, count - 1, first).into_iter().map(move |rest| [vec![first], rest].concat())
        };
        (1..=most.min(number)).filter(|first| number.is_multiple_of(*first)).flat_map(after).collect()
    }

    #[test]
    fn the_search_agrees_with_trying_every_way() {
        for (number, count) in
            (1..=1500).chain([5040, 5616, 98784]).flat_map(|number| (1..=5).map(move |count| (number, count)))
        {
            let merit =
                |way: &Vec<u32>| (Reverse(way[0] - way[count - 1]), way.iter().rev().copied().collect::<Vec<_>>());
            let best = every_way(number, count, number).into_iter().max_by_key(merit);
            assert_eq!(Some(balance(number, count)), best, "{number} in {count}");
        }
    }

    #[test]
    fn the_numbers_with_most_and_fewest_divisors_are_factored() {
        for (number, count) in
            [2_095_133_040, i32::MAX as u32, 1 << 30].into_iter().flat_map(|n| (1..35).map(move |c| (n, c)))
        {
            assert_eq!(balance(number, count).iter().product::<u32>(), number);
        }
    }
}
