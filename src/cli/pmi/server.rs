//! The state behind PMI-1: jobs, their keys and barriers, and published names. Lines go in and [`Effect`]s come out;
//! it does no I/O and does not know where a process runs.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::Member;
pub use super::effect::Effect;
use super::spawn::Draft;
use super::watchers::Watchers;
use super::wire::{Fields, number};

const MAPPING: &str = "PMI_process_mapping";

type Store = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Started,
    Initialized,
    Finalized,
}

#[derive(Default)]
struct Client {
    job: usize,
    appnum: usize,
    phase: Phase,
    waiting: bool,
    /// How many barriers it has entered.
    barriers: usize,
    draft: Draft,
}

struct Job {
    members: Range<usize>,
    /// Outlives the job: a process of another job may ask at any time.
    store: Store,
    waiting: Vec<Member>,
    exited: Vec<Member>,
    /// How many barriers have ended.
    barriers: usize,
}

pub struct Server {
    /// Sets this launcher's job names apart from every other's.
    token: u64,
    universe: usize,
    jobs: Vec<Job>,
    clients: Vec<Client>,
    services: Store,
    watchers: Watchers,
    effects: VecDeque<Effect>,
}

impl Server {
    pub fn new(token: u64, universe: usize) -> Self {
        Self {
            token,
            universe,
            jobs: Vec::new(),
            clients: Vec::new(),
            services: Store::new(),
            watchers: Watchers::default(),
            effects: VecDeque::new(),
        }
    }

    /// Adds a job with so many ranks of each program, and returns its rank 0; the other ranks follow in order.
    pub fn add_job(&mut self, counts: impl Iterator<Item = usize>, preput: Vec<(Vec<u8>, Vec<u8>)>) -> Member {
        let (job, first) = (self.jobs.len(), self.clients.len());
        for (appnum, count) in counts.enumerate() {
            self.clients.extend((0..count).map(|_| Client { job, appnum, ..Client::default() }));
        }
        let members = first..self.clients.len();
        let mut store = Store::from_iter(preput);
        store.insert(MAPPING.into(), format!("(vector,(0,1,{}))", members.len()).into());
        self.jobs.push(Job { members, store, waiting: Vec::new(), exited: Vec::new(), barriers: 0 });
        Member(first)
    }

    /// Says where the ranks of a member's job run, if that is not on one host.
    pub fn set_mapping(&mut self, member: Member, mapping: String) {
        self.jobs[self.clients[member.0].job].store.insert(MAPPING.into(), mapping.into());
    }

    /// The number of a process's job, from 0, and its rank there.
    pub fn place(&self, member: Member) -> (usize, usize) {
        let job = self.clients[member.0].job;
        (job, member.0 - self.jobs[job].members.start)
    }

    pub fn phase(&self, member: Member) -> Phase {
        self.clients[member.0].phase
    }

    pub fn member_count(&self) -> usize {
        self.clients.len()
    }

    pub fn is_in_barrier(&self, member: Member) -> bool {
        self.clients[member.0].waiting
    }

    /// The members of each job, by the id that its ranks know it by.
    pub fn jobs_by_id(&self) -> BTreeMap<u64, Range<usize>> {
        let id = |job| ferrule_sys::host::digest(&self.job_name(job));
        self.jobs.iter().enumerate().map(|(number, job)| (id(number), job.members.clone())).collect()
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn receive(&mut self, from: Member, line: &[u8]) {
        let draft = &mut self.clients[from.0].draft;
        let result = if draft.wants(line) {
            draft.take(line).map(|spawn| self.effects.extend(spawn.map(|spawn| Effect::Spawn(from, spawn))))
        } else if line.trim_ascii().is_empty() {
            Ok(())
        } else {
            self.command(from, &Fields::parse(line))
        };
        if let Err(why) = result {
            let shown = line[..line.len().min(80)].escape_ascii();
            self.effects.push_back(Effect::Violation(from, format!("\"{shown}\": {why}")));
        }
    }

    pub fn spawned(&mut self, parent: Member, result: Result<(), String>) {
        match result {
            Ok(()) => self.reply(parent, "cmd=spawn_result rc=0"),
            Err(why) => {
                let word = why.replace(|letter: char| letter == '=' || letter.is_whitespace(), "_");
                self.reply(parent, format!("cmd=spawn_result rc=-1 msg={}", &word[..word.floor_char_boundary(512)]));
            }
        }
    }

    /// Whether the process has said that its job can go on without it.
    pub fn can_lose(&self, member: Member) -> bool {
        self.watchers.can_lose(member)
    }

    /// Tells those who watch that a process has failed, or else exited in good order.
    pub fn announce_end(&mut self, member: Member, failed: bool) {
        let (job, rank) = self.place(member);
        self.effects.extend(self.watchers.end(member, &format!("kvsname={} rank={rank}", self.job_name(job)), failed));
    }

    pub fn exited(&mut self, member: Member) {
        let job = self.clients[member.0].job;
        self.jobs[job].exited.push(member);
        self.check_barrier(job);
    }

    pub fn has_entered_barrier(&self, member: Member) -> bool {
        self.clients[member.0].barriers > 0
    }

    /// Makes way for a new process in a member's place. It will pass the barriers that have ended at once.
    pub fn forget(&mut self, member: Member) {
        let Client { job, appnum, .. } = self.clients[member.0];
        self.clients[member.0] = Client { job, appnum, ..Client::default() };
        self.jobs[job].waiting.retain(|other| *other != member);
        self.effects.retain(|effect| !matches!(effect, Effect::Reply(to, _) if *to == member));
    }

    fn command(&mut self, from: Member, fields: &Fields<'_>) -> Result<(), String> {
        let client = &mut self.clients[from.0];
        let job = client.job;
        let reply: Vec<u8> = match fields.get("cmd")? {
            b"init" if fields.get("pmi_version").is_ok_and(|version| version != b"1") => {
                "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1".into()
            }
            b"init" => {
                client.phase = Phase::Initialized;
                let (field, version) = ferrule_protocol::diagnosis::INVITATION;
                format!("cmd=response_to_init pmi_version=1 pmi_subversion=1 {field}={version} rc=0 ferrule=1").into()
            }
            b"finalize" => {
                client.phase = Phase::Finalized;
                "cmd=finalize_ack".into()
            }
            b"get_maxes" => "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            b"get_appnum" => format!("cmd=appnum appnum={}", client.appnum).into(),
            b"get_my_kvsname" => format!("cmd=my_kvsname kvsname={}", self.job_name(job)).into(),
            b"get_universe_size" => {
                // The first job is within the universe. A spawned one may outgrow it, and still wants room to spawn.
                let least = self.jobs[job].members.len() + usize::from(job != 0);
                format!("cmd=universe_size size={}", self.universe.max(least)).into()
            }
            b"put" => {
                let (key, value) = (fields.get("key")?, fields.get("value")?);
                let store = self.store(fields.get("kvsname")?);
                outcome("put", store.map(|store| drop(store.insert(key.into(), value.into()))), "kvsname_not_found")
            }
            b"get" => {
                let key = fields.get("key")?;
                match self.store(fields.get("kvsname")?).and_then(|store| store.get(key)) {
                    Some(value) => [b"cmd=get_result rc=0 msg=success value=", &value[..]].concat(),
                    None => "cmd=get_result rc=-1 msg=key_not_found value=unknown".into(),
                }
            }
            b"publish_name" => {
                let (service, port) = (fields.get("service")?, fields.get("port")?);
                let free = !self.services.contains_key(service);
                let published = free.then(|| drop(self.services.insert(service.into(), port.into())));
                outcome("publish", published, "key_already_present")
            }
            b"unpublish_name" => {
                outcome("unpublish", self.services.remove(fields.get("service")?).map(drop), "service_not_found")
            }
            b"lookup_name" => match self.services.get(fields.get("service")?) {
                Some(port) => [b"cmd=lookup_result rc=0 msg=success port=", &port[..]].concat(),
                None => outcome("lookup", None, "service_not_found"),
            },
            b"barrier_in" => return self.enter_barrier(from),
            b"watch" => {
                self.effects.extend(self.watchers.watch(from));
                return Ok(());
            }
            b"expendable" => {
                self.watchers.allow_loss_of(from);
                return Ok(());
            }
            b"relay" => return fields.get("words").map(|words| self.effects.extend(self.watchers.relay(words))),
            b"abort" => {
                self.effects.push_back(Effect::Abort(from, fields.get("exitcode").and_then(number).unwrap_or(1)));
                return Ok(());
            }
            _ => return Err("there is no such command".into()),
        };
        self.reply(from, reply);
        Ok(())
    }

    pub fn reply(&mut self, to: Member, line: impl Into<Vec<u8>>) {
        self.effects.push_back(Effect::Reply(to, line.into()));
    }

    fn job_name(&self, job: usize) -> String {
        format!("kvs_{:016x}_{job}", self.token)
    }

    fn store(&mut self, name: &[u8]) -> Option<&mut Store> {
        let job = number(name.rsplit(|&byte| byte == b'_').next()?).ok()?;
        let known = self.job_name(job).as_bytes() == name;
        self.jobs.get_mut(job).filter(|_| known).map(|job| &mut job.store)
    }

    fn enter_barrier(&mut self, member: Member) -> Result<(), String> {
        let client = &mut self.clients[member.0];
        if client.waiting {
            return Err("it is in the barrier already".into());
        }
        let job = client.job;
        client.barriers += 1;
        client.waiting = client.barriers > self.jobs[job].barriers;
        if !client.waiting {
            self.reply(member, "cmd=barrier_out");
            return Ok(());
        }
        self.jobs[job].waiting.push(member);
        self.check_barrier(job);
        Ok(())
    }

    fn check_barrier(&mut self, job: usize) {
        let job = &mut self.jobs[job];
        if job.waiting.len() == job.members.len() {
            job.barriers += 1;
            for member in std::mem::take(&mut job.waiting) {
                self.clients[member.0].waiting = false;
                self.reply(member, "cmd=barrier_out");
            }
        } else if let Some(&waiting) = job.waiting.first()
            && let Some(&absent) = job.exited.iter().find(|member| !self.clients[member.0].waiting)
        {
            self.effects.push_back(Effect::BarrierStuck { absent, waiting });
        }
    }
}

fn outcome(command: &str, done: Option<()>, fault: &str) -> Vec<u8> {
    let (code, message) = done.map_or((-1, fault), |()| (0, "success"));
    format!("cmd={command}_result rc={code} msg={message}").into()
}
