//! Finds the files that one rank changes and another uses, on whatever hosts. It does no I/O.

use std::collections::HashMap;

use crate::pmi::Member;

struct Users {
    first: Member,
    second: Option<Member>,
    /// The first has changed the file, and has had it to itself so far.
    owned: bool,
}

/// By the digest of a file's path.
#[derive(Default)]
pub struct Sharing(HashMap<u64, Users>);

impl Sharing {
    /// Returns the ranks that are now known to change a file that they share, each with another of its users.
    pub fn note(&mut self, file: u64, user: Member, changes: bool) -> impl Iterator<Item = (Member, Member)> + use<> {
        let users = self.0.entry(file).or_insert(Users { first: user, second: None, owned: false });
        let other = if user == users.first { users.second } else { Some(users.first) };
        users.second = users.second.or((user != users.first).then_some(user));
        let owner = (other.is_some() && std::mem::take(&mut users.owned)).then_some((users.first, user));
        users.owned |= changes && other.is_none();
        owner.into_iter().chain(other.filter(|_| changes).map(|other| (user, other)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writers_are_told_in_whichever_order_the_users_come() {
        let mut sharing = Sharing::default();
        let mut note = |file, user, changes| -> Vec<_> {
            sharing.note(file, Member(user), changes).map(|(told, other)| (told.0, other.0)).collect()
        };
        assert_eq!([note(1, 0, false), note(1, 1, false), note(1, 0, true)], [vec![], vec![], vec![(0, 1)]]);
        assert_eq!([note(2, 0, true), note(2, 0, false), note(2, 1, false)], [vec![], vec![], vec![(0, 1)]]);
        assert_eq!([note(3, 0, true), note(3, 1, true)], [vec![], vec![(0, 1), (1, 0)]]);
    }
}
