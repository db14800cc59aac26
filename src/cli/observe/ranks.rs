//! What each rank has reported about itself: its process name, and the functions that its numbers stand for.

use std::collections::HashMap;

use ferrule_protocol::ProcessName;
use ferrule_protocol::observe::Function;

use crate::pmi::Member;

#[derive(Default)]
pub struct Ranks {
    functions: HashMap<Member, Vec<Function>>,
    members: HashMap<ProcessName, Member>,
    /// For each job, how many of its ranks have not joined yet.
    missing: HashMap<u64, u32>,
}

impl Ranks {
    pub fn join(&mut self, member: Member, process: ProcessName, job_size: u32) {
        self.members.insert(process, member);
        let missing = self.missing.entry(process.job).or_insert(job_size);
        *missing = missing.saturating_sub(1);
    }

    pub fn have_all_joined(&self, job: u64) -> bool {
        self.missing.get(&job) == Some(&0)
    }

    pub fn member(&self, process: ProcessName) -> Option<Member> {
        self.members.get(&process).copied()
    }

    pub fn add_function(&mut self, member: Member, function: Function) {
        self.functions.entry(member).or_default().push(function);
    }

    fn find(&self, member: Member, number: u16) -> Option<&Function> {
        self.functions.get(&member)?.get(usize::from(number))
    }

    pub fn function(&self, member: Member, number: u16) -> &str {
        self.find(member, number).map_or("MPI", |function| &function.name)
    }

    pub fn is_test(&self, member: Member, number: u16) -> bool {
        self.find(member, number).is_some_and(|function| function.is_test)
    }
}
