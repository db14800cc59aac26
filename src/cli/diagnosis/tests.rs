//! The proof under orders of events that a real job meets only by chance.

use ferrule_protocol::ProcessName;
use ferrule_protocol::diagnosis::{Evidence, StatusMessage, Traffic, Wait};

use super::*;

/// Two ranks, and a clock that moves only when told to.
struct Fixture {
    server: Server,
    diagnosis: Diagnosis,
    now: Instant,
}

impl Fixture {
    fn with_both_waiting() -> Self {
        let mut server = Server::new(1, 2);
        server.add_job([2].into_iter(), Vec::new());
        let mut fixture = Self { server, diagnosis: Diagnosis::new(&[]), now: Instant::now() };
        for rank in 0..2 {
            fixture.server.receive(Member(rank), b"cmd=init");
            fixture.begin_wait(rank);
        }
        fixture
    }

    fn tell(&mut self, rank: usize, status: StatusMessage) {
        assert!(self.diagnosis.receive(Member(rank), diagnosis::encode(&status).as_bytes()));
    }

    fn begin_wait(&mut self, rank: usize) {
        self.tell(rank, StatusMessage::Waits(vec![Wait::default()]));
    }

    /// Lets time pass, and returns the number of the question that is then asked.
    fn question(&mut self) -> Option<u64> {
        assert!(self.step().is_empty());
        self.now += NEXT_QUESTION;
        let Action::Ask(_, line) = self.step().pop()? else { panic!("only a question was due") };
        diagnosis::decode::<Question>(line.as_bytes()).map(|question| question.number)
    }

    fn step(&mut self) -> Vec<Action> {
        self.diagnosis.step(&self.server, self.now)
    }

    fn traffic(&self, peer: u64, sent: u64, received: u64) -> Vec<Traffic> {
        let job = *self.server.jobs_by_id().keys().next().unwrap();
        vec![Traffic { peer: ProcessName { job, rank: peer }, sent, received }]
    }

    fn answer(&mut self, number: u64, answers: &[(usize, Evidence)]) -> Option<Action> {
        answers.iter().for_each(|(rank, evidence)| self.tell(*rank, StatusMessage::Answer(number, evidence.clone())));
        self.step().pop()
    }

    fn round(&mut self, answers: &[(usize, Evidence)]) -> Option<Action> {
        let number = self.question().unwrap();
        self.answer(number, answers)
    }
}

fn plain(rank: usize) -> (usize, Evidence) {
    (rank, Evidence::default())
}

fn counting(rank: usize, traffic: Vec<Traffic>) -> (usize, Evidence) {
    (rank, Evidence { traffic, ..Evidence::default() })
}

#[test]
fn a_proof_needs_every_answer_however_long_that_takes() {
    let mut fixture = Fixture::with_both_waiting();
    let number = fixture.question().unwrap();
    assert!(fixture.answer(number, &[plain(0)]).is_none());
    fixture.now += Duration::from_secs(3600);
    assert!(fixture.step().is_empty());
    assert!(matches!(fixture.answer(number, &[plain(1)]), Some(Action::Fail(_))));
}

#[test]
fn a_wait_that_ends_and_begins_again_voids_the_answers() {
    let mut fixture = Fixture::with_both_waiting();
    let old = fixture.question().unwrap();
    assert!(fixture.answer(old, &[plain(0)]).is_none());
    fixture.tell(1, StatusMessage::Waits(Vec::new()));
    fixture.begin_wait(1);
    assert!(fixture.answer(old, &[plain(1)]).is_none());
    let new = fixture.question().unwrap();
    assert!(fixture.answer(old, &[plain(0), plain(1)]).is_none());
    assert!(matches!(fixture.answer(new, &[plain(0), plain(1)]), Some(Action::Fail(_))));
}

#[test]
fn nothing_is_asked_while_a_rank_runs() {
    let mut fixture = Fixture::with_both_waiting();
    fixture.tell(1, StatusMessage::Waits(Vec::new()));
    assert_eq!(fixture.question(), None);
}

#[test]
fn a_frame_on_its_way_prevents_a_proof() {
    let mut fixture = Fixture::with_both_waiting();
    assert!(fixture.round(&[counting(0, fixture.traffic(1, 5, 2)), counting(1, fixture.traffic(0, 2, 4))]).is_none());
    let settled = [counting(0, fixture.traffic(1, 5, 2)), counting(1, fixture.traffic(0, 2, 5))];
    assert!(matches!(fixture.round(&settled), Some(Action::Fail(_))));
}

#[test]
fn frames_from_a_rank_that_has_left_count_and_frames_to_it_do_not() {
    let mut fixture = Fixture::with_both_waiting();
    fixture.tell(1, StatusMessage::Waits(Vec::new()));
    fixture.tell(1, StatusMessage::Finalizing(fixture.traffic(0, 3, 0)));
    fixture.server.receive(Member(1), b"cmd=finalize");
    assert_eq!(fixture.diagnosis.exited(&fixture.server, Member(1), Exit::Code(0)), "");
    assert!(fixture.round(&[counting(0, fixture.traffic(1, 9, 2))]).is_none());
    assert!(matches!(fixture.round(&[counting(0, fixture.traffic(1, 9, 3))]), Some(Action::Fail(_))));
}

#[test]
fn a_death_voids_the_proof_under_way_and_all_later_ones() {
    let mut fixture = Fixture::with_both_waiting();
    let number = fixture.question().unwrap();
    assert!(fixture.answer(number, &[plain(1)]).is_none());
    assert_eq!(fixture.diagnosis.exited(&fixture.server, Member(1), Exit::Signal(9)), "; it was in MPI");
    assert!(fixture.answer(number, &[plain(0)]).is_none());
    assert!(fixture.round(&[plain(0)]).is_none());
}

#[test]
fn an_outside_job_leaves_doubt_and_one_warning() {
    let mut fixture = Fixture::with_both_waiting();
    let answers = [plain(0), (1, Evidence { jobs: vec![77], ..Evidence::default() })];
    let said: Vec<_> = (0..100).filter_map(|round| Some((round, fixture.round(&answers)?))).collect();
    let [(30, Action::Warn(warning))] = &said[..] else { panic!("expected one warning, after 30 s") };
    assert!(warning.contains("rank 1 has connected to another job"), "{warning}");
}

#[test]
fn ranks_are_listed_in_runs() {
    assert_eq!(report::ranks(&[4]), "rank 4");
    assert_eq!(report::ranks(&[1, 2, 3, 0, 7, 8]), "ranks 1-3,0,7-8");
    let even: Vec<_> = (0..100).step_by(2).collect();
    assert_eq!(report::ranks(&even), "ranks 0,2,4,6,8,10,12,14,16,18,20,22,... (50 in all)");
}
