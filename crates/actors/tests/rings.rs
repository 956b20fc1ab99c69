//! Rings and the bytes in them, between honest ends. The emulator's tests have the hostile ones.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use sealkv_actors::control::{Answer, Call, MAX_FRAME};
use sealkv_actors::ring::{self, Consumer, Producer};
use sealkv_actors::{ConnectionId, MAX_PAYLOAD, ToTrusted, Violation};
use sealkv_store_core::arena::{ArenaOffset, HostRange};

fn ring() -> (Producer, Consumer, HostRange) {
    let base = NonNull::from(vec![0_u64; ring::LEN / 8].leak()).cast();
    // SAFETY: the memory is aligned and leaked, and no reference to it is left.
    let [first, second, third] = [(); 3].map(|()| unsafe { HostRange::new(base, ring::LEN) });
    (Producer::new(first), Consumer::new(second), third)
}

#[test]
fn a_message_has_the_bytes_of_the_spec_and_shows_once_it_is_published() {
    let (mut producer, mut consumer, memory) = ring();
    let message = ToTrusted::Received { connection: ConnectionId(5), bytes: b"PING" };
    assert_eq!(message.encode(|head, body| producer.push(head, body)), Ok(true));
    assert_eq!(consumer.pop(), Ok(None));
    producer.publish();

    let mut words = [[0; 8]; 51];
    memory.read(ArenaOffset::from_words(0), &mut words).unwrap();
    assert_eq!(words[0], 3_u64.to_le_bytes());
    assert_eq!(words[48..].as_flattened(), b"\x0c\0\0\0\0\0\0\0\x02\0\0\0\x05\0\0\0PING\0\0\0\0");
    assert_eq!(consumer.pop(), Ok(Some(&b"\x02\0\0\0\x05\0\0\0PING"[..])));
}

#[test]
fn a_full_ring_takes_more_once_it_is_read_and_never_a_record_that_is_too_long() {
    let (mut producer, mut consumer, _) = ring();
    assert_eq!(producer.push([0; 8], &[0; MAX_PAYLOAD + 1]), Err(Violation::Length));
    let taken = (0..9).take_while(|_| producer.push([0; 8], &[0; MAX_PAYLOAD]).unwrap()).count();
    assert_eq!(taken, 7);
    producer.publish();
    assert!(consumer.pop().unwrap().is_some());
    assert_eq!(producer.push([0; 8], &[0; MAX_PAYLOAD]), Ok(true));
}

#[test]
fn records_of_all_sizes_cross_threads_in_order_and_no_wake_up_is_lost() {
    const RECORDS: u64 = 20_000;
    let body = |number: u64| {
        let mut dice = fastrand::Rng::with_seed(number);
        let mut body = vec![0; dice.usize(..=MAX_PAYLOAD) >> dice.u32(..16)];
        dice.fill(&mut body);
        body
    };
    let (mut producer, mut consumer, _) = ring();
    let ((bell, rung), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    let reader = thread::spawn(move || {
        for number in 0..RECORDS {
            while consumer.is_empty().unwrap() {
                if consumer.may_sleep().unwrap() {
                    rung.recv_timeout(Duration::from_secs(60)).expect("a wake-up was lost");
                }
            }
            assert!(
                consumer.pop().unwrap().unwrap()
                    == [&number.to_le_bytes()[..], &body(number)].concat()
            );
            answer.send(()).unwrap();
        }
    });
    for number in 0..RECORDS {
        assert_eq!(producer.push(number.to_le_bytes(), &body(number)), Ok(true));
        producer.publish();
        if producer.must_wake() {
            let _ = bell.send(());
        }
        // No later record may make up for a lost wake-up.
        answered.recv().unwrap();
    }
    reader.join().unwrap();
}

#[test]
fn a_control_frame_has_the_bytes_of_the_spec_and_a_bound() {
    let mut frame = Vec::new();
    Call::Mailbox(3).write(&mut frame).unwrap();
    assert_eq!(frame, b"\x10\0\0\0\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0");
    assert!(Answer::Bytes(vec![0; MAX_FRAME]).write(&mut frame).is_err());
    let error = Answer::read(&mut &[0xff; 4][..]).unwrap_err();
    assert_eq!(error.to_string(), Violation::Length.to_string());
}
