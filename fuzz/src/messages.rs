//! What arrives on a socket.

use std::rc::Rc;

use minicbor::{Decode, Encode};
use slalom_model::*;
use slalom_pmi::{Answer, Call, Effect, Exchange, Message, Session};
use slalom_protocol::step::{
    Asker, FromSrun, Greeting, Host, Instructions, Invitation, Rendezvous, ToSrun, World,
};
use slalom_protocol::{FromAgent, NameReply, Opening, Reply, ToAgent, frame};

use super::Target;

/// What is understood must be understood the same once it has been passed on or stored.
fn survives<T: Encode<()> + for<'b> Decode<'b, ()>>(body: &[u8]) {
    if let Ok(value) = frame::from_bytes::<T>(body) {
        let again = frame::read::<T>(&mut &frame::encode(&value)[..], frame::NO_LIMIT).unwrap();
        assert_eq!(frame::to_bytes(&again), frame::to_bytes(&value));
    }
}

fn read_frames(input: &[u8]) {
    let _ = frame::read::<Opening>(&mut &*input, frame::REQUEST_LIMIT_BYTES);
    macro_rules! each {
        ($($kind:ty),*) => { $(survives::<$kind>(input);)* };
    }
    each!(
        Opening,
        Reply,
        FromAgent,
        ToAgent,
        Instructions,
        Invitation,
        Greeting,
        FromSrun,
        ToSrun,
        Call,
        Message
    );
}

fn frame_seeds() -> Vec<Vec<u8>> {
    let agent = Opening::Agent {
        node: "n1".into(),
        report: Box::default(),
    };
    let end = StepEnd {
        exit: ExitStatus::code(1),
        at: Timestamp(1),
        usage: Usage::default(),
        trouble: None,
    };
    let step = StepKey {
        attempt: Attempt {
            job: JobId(1),
            number: 0,
        },
        step: StepId::Batch,
    };
    let others = [
        frame::encode(&agent),
        frame::to_bytes(&agent),
        frame::to_bytes(&FromAgent::StepEnded { step, end }),
        frame::to_bytes(&Reply::Refused(Fault::INVALID_JOB.because("none"))),
        frame::to_bytes(&ToSrun::Diagnostic("words".into())),
        frame::to_bytes(&(Rendezvous::Local("name".into()), Bytes::from("secret"))),
        frame::to_bytes(&Call::Get {
            key: "key".into(),
            owner: Some(1),
        }),
    ];
    let requests = super::requests::examples()
        .into_iter()
        .map(|request| frame::to_bytes(&Opening::Request(request)));
    requests.chain(others).collect()
}

pub const FRAMES: Target = Target {
    name: "frames",
    run: read_frames,
    seeds: frame_seeds,
};

/// All that the only rank of a world is told.
fn converse(input: &[u8], piece_bytes: usize) -> Vec<u8> {
    let hosts = vec![Host {
        node: "n1".into(),
        ranks: IndexSet::below(1),
    }];
    let world = Rc::new(World {
        name: "w".into(),
        hosts,
        applications: Vec::new(),
    });
    let (mut session, mut exchange) = (Session::new(world.clone(), 0), Exchange::new(world, 0));
    for piece in input.chunks(piece_bytes) {
        session.receive(piece);
        loop {
            match session.next_call() {
                Ok(Some(call)) => exchange.call(Asker::Pmi(0), call),
                Ok(None) => break,
                Err(_) => return session.output,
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
    session.output
}

fn pmi_seeds() -> Vec<Vec<u8>> {
    let first = "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=put kvsname=w key=a value=b c\n\
        cmd=barrier_in\ncmd=get kvsname=w key=a\ncmd=publish_name service=s port=p\ncmd=lookup_name service=s\n\
        mcmd=spawn\nnprocs=1\ntotspawns=1\nspawnssofar=1\nendcmd\ncmd=abort exitcode=3\ncmd=finalize\n";
    let second = [
        "cmd=fullinit;threaded=FALSE;",
        "cmd=kvs-put;key=k;value=x;;y;",
        "cmd=kvs-fence;thrid=7;",
        "cmd=kvs-get;srcid=-1;key=k;",
        "cmd=info-putnodeattr;key=n;value=v;",
        "cmd=info-getnodeattr;key=n;wait=TRUE;",
        "cmd=info-getjobattr;key=PMI_process_mapping;",
        "cmd=name-publish;name=s;port=p;",
        "cmd=abort;isworld=TRUE;msg=enough;",
        "cmd=finalize;",
    ];
    let second = second
        .map(|body| format!("{:<6}{body}", body.len()))
        .concat();
    vec![
        first.into(),
        format!("cmd=init pmi_version=2 pmi_subversion=0\n{second}").into(),
    ]
}

/// How the bytes are cut up on their way makes no difference.
pub const PMI: Target = Target {
    name: "pmi",
    run: |input| assert_eq!(converse(input, usize::MAX), converse(input, 7)),
    seeds: pmi_seeds,
};
