//! Checks both queues against two plain lists that are always searched from the head.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

type Numbered = (Envelope, usize);

impl Enveloped for Numbered {
    fn envelope(&self) -> Envelope {
        self.0
    }
}

impl Cancellable for Numbered {
    fn cancel_key(&self) -> Option<u64> {
        Some(self.1 as u64)
    }
}

#[derive(Clone, Debug)]
enum Step {
    Arrive(Envelope),
    Post(Envelope),
    Probe(Envelope),
    CancelReceive(usize),
    CancelSend(usize),
    DropTag(i32),
}

fn envelopes(wild: bool) -> impl Strategy<Value = Envelope> {
    let values = if wild { 0..5 } else { 0..4 };
    (0..2u64, values.clone(), values).prop_map(|(context, source, tag)| Envelope {
        context: Context(context),
        source: if source == 4 { ANY_SOURCE } else { source },
        tag: if tag == 4 { ANY_TAG } else { tag },
    })
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        32 => envelopes(false).prop_map(Step::Arrive),
        32 => envelopes(true).prop_map(Step::Post),
        8 => envelopes(true).prop_map(Step::Probe),
        4 => any::<usize>().prop_map(Step::CancelReceive),
        4 => any::<usize>().prop_map(Step::CancelSend),
        1 => (0..4).prop_map(Step::DropTag),
    ]
}

fn fits(pattern: Envelope, message: Envelope) -> bool {
    pattern.context == message.context
        && [ANY_SOURCE, message.source].contains(&pattern.source)
        && [ANY_TAG, message.tag].contains(&pattern.tag)
}

fn take_first(list: &mut Vec<Numbered>, chosen: impl Fn(Envelope) -> bool) -> Option<Numbered> {
    list.iter().position(|entry| chosen(entry.0)).map(|position| list.remove(position))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_queues_match_as_plain_lists_do(steps in prop::collection::vec(steps(), 0..400)) {
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::<Numbered>::default());
        let (mut receives, mut messages) = (Vec::new(), Vec::new());
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Arrive(message) => {
                    let expected = take_first(&mut receives, |pattern| fits(pattern, message));
                    let first = posted.first_if_accepts(&message).filter(|_| number % 2 == 0);
                    let taken = first.inspect(|_| _ = posted.drop_first()).or_else(|| posted.take(message));
                    prop_assert_eq!(taken, expected.map(|entry| entry.1));
                    if expected.is_none() {
                        unexpected.push((message, number));
                        messages.push((message, number));
                    }
                }
                Step::Post(pattern) => {
                    let expected = take_first(&mut messages, |message| fits(pattern, message));
                    prop_assert_eq!(unexpected.take(pattern), expected);
                    if expected.is_none() {
                        posted.push(pattern, number);
                        receives.push((pattern, number));
                    }
                }
                Step::Probe(pattern) => {
                    prop_assert_eq!(unexpected.peek(pattern), messages.iter().find(|entry| fits(pattern, entry.0)));
                }
                Step::CancelReceive(choice) if !receives.is_empty() => {
                    let (pattern, number) = receives.remove(choice % receives.len());
                    prop_assert!(posted.withdraw(pattern, number) && !posted.withdraw(pattern, number));
                }
                Step::CancelSend(choice) if !messages.is_empty() => {
                    let message = messages.remove(choice % messages.len());
                    let key = message.1 as u64;
                    prop_assert_eq!(unexpected.peek_by_key(key), Some(&message));
                    prop_assert_eq!((unexpected.take_by_key(key), unexpected.take_by_key(key)), (Some(message), None));
                }
                Step::DropTag(tag) => {
                    let expected: Vec<_> = messages.extract_if(.., |message| message.0.tag == tag).collect();
                    prop_assert_eq!(unexpected.take_all(|message| message.0.tag == tag), expected);
                }
                Step::CancelReceive(_) | Step::CancelSend(_) => {}
            }
            prop_assert_eq!((posted.len(), unexpected.len()), (receives.len(), messages.len()));
        }
    }
}
