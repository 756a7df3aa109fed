//! Sessions of both versions, fed with bytes and answered by a real exchange.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slalom_protocol::step::Asker;

use super::*;
use crate::world_tests::world_of;
use crate::{Effect, Exchange};

/// All that the only rank of a world is told, and why its session failed if it did.
fn converse(input: &[u8], piece_bytes: usize) -> (Vec<u8>, Option<String>) {
    let world = Rc::new(world_of(&["0"]));
    let mut session = Session::new(world.clone(), 0);
    let mut exchange = Exchange::new(world, 0);
    for piece in input.chunks(piece_bytes) {
        session.receive(piece);
        loop {
            match session.next_call() {
                Ok(Some(call)) => exchange.call(Asker::Pmi(0), call),
                Ok(None) => break,
                Err(cause) => return (session.output, Some(cause)),
            }
            while let Some(effect) = exchange.next_effect() {
                match effect {
                    Effect::Answer(_, answer) => session.answer(answer),
                    Effect::Names(..) => session.answer(Answer::Names(NameReply::NotFound)),
                    _ => {}
                }
            }
        }
    }
    (session.output, None)
}

fn replies(input: impl AsRef<[u8]>) -> String {
    let (output, failure) = converse(input.as_ref(), usize::MAX);
    assert_eq!(failure, None);
    String::from_utf8(output).unwrap()
}

fn framed(body: impl AsRef<[u8]>) -> Vec<u8> {
    [
        format!("{:<6}", body.as_ref().len()).as_bytes(),
        body.as_ref(),
    ]
    .concat()
}

/// A program of each version, one after the other.
fn dialogue() -> Vec<u8> {
    let first = "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=put kvsname=w key=a value=b c\n\
                 cmd=barrier_in\ncmd=get kvsname=w key=a\ncmd=lookup_name service=s\n\
                 mcmd=spawn\nnprocs=1\ntotspawns=1\nspawnssofar=1\nendcmd\ncmd=finalize\n\
                 cmd=init pmi_version=2 pmi_subversion=0\n";
    let second = [
        "cmd=fullinit;threaded=FALSE;",
        "cmd=kvs-put;key=k;value=x;;y;",
        "cmd=kvs-fence;thrid=7;",
        "cmd=kvs-get;srcid=-1;key=k;",
        "cmd=info-getjobattr;key=PMI_process_mapping;",
        "cmd=name-publish;name=s;port=p;",
        "cmd=abort;isworld=TRUE;msg=enough;",
        "cmd=finalize;",
    ];
    [first.as_bytes(), &second.map(framed).concat()].concat()
}

#[test]
fn the_limits_are_stated_and_held_to() {
    assert_eq!(
        replies("cmd=get_maxes\n"),
        "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n"
    );
    let put = |key: usize, value: usize| {
        replies(format!(
            "cmd=put key={} value={}\n",
            "k".repeat(key),
            "v".repeat(value)
        ))
    };
    assert_eq!(put(64, 1024), "cmd=put_result rc=0\n");
    assert_eq!(
        [put(65, 1), put(1, 1025)],
        ["cmd=put_result rc=1 msg=over_the_limit\n"; 2]
    );
    assert!(
        replies(framed(format!(
            "cmd=kvs-put;key=k;value={};",
            "v".repeat(1025)
        )))
        .contains("rc=1;")
    );
}

#[test]
fn a_key_that_nobody_has_put_fails_at_once() {
    assert_eq!(
        replies("cmd=get kvsname=w key=a\n"),
        "cmd=get_result rc=1 msg=not_found\n"
    );
    assert!(
        replies(framed("cmd=kvs-get;key=a;")).contains("cmd=kvs-get-response;rc=0;found=FALSE;")
    );
}

#[test]
fn a_value_cannot_forge_a_line_for_another_version() {
    let input = [
        framed("cmd=kvs-put;key=a;value=\ncmd=barrier_out;"),
        b"cmd=get key=a\n".to_vec(),
    ]
    .concat();
    assert!(replies(input).ends_with("cmd=get_result rc=1 msg=not_text\n"));
}

#[test]
fn what_is_not_pmi_is_named_with_its_rank() {
    let cause = |input: &[u8]| converse(input, usize::MAX).1.unwrap();
    assert_eq!(
        cause(b"\x1b[2J"),
        r#"rank 0 on n1 sent a PMI message that does not start with cmd=: "\x1b[2J""#
    );
    assert!(cause(b"cmd=dance\n").ends_with(r#"has the unknown command "dance""#));
    assert!(cause(b"cmd=put key=a\n").ends_with(r#"has no value for "put""#));
    assert!(
        cause(&[b"cmd=put ", &[b'a'; 20_000][..]].concat()).ends_with("is longer than 16384 bytes")
    );
    assert!(cause(b"999999").ends_with("is longer than 16384 bytes"));
    assert!(cause(b"12 cmd=").ends_with("where its length belongs"));
    assert!(cause(&framed("cmd=finalize")).contains("has no semicolon"));
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_bytes_after_any_opening_are_survived(
        opening in prop::sample::select(vec!["", "cmd=", "cmd=put ", "mcmd=spawn\n", "12    ", "40    cmd=kvs-put;"]),
        rest in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b"=; \n1cmd"[..])], 0..200),
    ) {
        let (_, failure) = converse(&[opening.as_bytes(), &rest].concat(), 7);
        prop_assert!(failure.is_none_or(|cause| cause.len() < 400 && !cause.contains(char::is_control)));
    }

    #[test]
    fn a_mutated_dialogue_reads_the_same_however_it_is_cut(
        changes in prop::collection::vec((any::<prop::sample::Index>(), 0..3_usize, any::<Option<u8>>()), 0..4),
        piece_bytes in 1..50_usize,
    ) {
        let mut input = dialogue();
        for (position, removed, added) in &changes {
            let at = position.index(input.len() - removed);
            input.splice(at..at + removed, *added);
        }
        let whole = converse(&input, usize::MAX);
        let cut = converse(&input, piece_bytes);
        prop_assert_eq!((&whole.0, whole.1.is_some()), (&cut.0, cut.1.is_some()));
        prop_assert!(!changes.is_empty() || whole.0.ends_with(b"cmd=finalize-response;rc=0;"));
    }

    #[test]
    fn a_value_comes_back_as_it_was_put(
        value in prop::collection::vec(prop_oneof![any::<u8>(), Just(b';'), Just(b' ')], 0..=1024),
    ) {
        let doubled = value.split(|byte| *byte == b';').collect::<Vec<_>>().join(&b";;"[..]);
        let input = [framed([b"cmd=kvs-put;key=k;value=", &doubled[..], b";"].concat()), framed("cmd=kvs-get;key=k;")];
        prop_assert!(converse(&input.concat(), 100).0.ends_with(&[b";value=", &doubled[..], b";"].concat()));

        let line: Vec<u8> = value.into_iter().filter(|byte| *byte != b'\n').collect();
        let input = [b"cmd=put kvsname=w key=k value=", &line[..], b"\ncmd=get kvsname=w key=k\n"].concat();
        prop_assert!(converse(&input, 100).0.ends_with(&[b"rc=0 value=", &line[..], b"\n"].concat()));
    }
}
