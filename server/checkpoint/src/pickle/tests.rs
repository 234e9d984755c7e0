use std::io::Read;

use serde_json::json;

use super::{Error, Pickle};

/// What Python writes for one `OrderedDict` at protocols 0, 1, 2, 4 and 5.
const SAMPLES: [&[u8]; 5] = [
        b"ccollections\x0aOrderedDict\x0ap0\x0a(tRp1\x0aVa\x0ap2\x0a(lp3\x0aI1\x0aaI-2\x0aaI70000\x0aaL1099511627776L\x0aaF1.5\x0aaNaI01\x0aasVb\x0ap4\x0a(Vx\x0ap5\x0a(dp6\x0aI3\x0aVy\x0ap7\x0astp8\x0as.",
        b"ccollections\x0aOrderedDict\x0aq\x00)Rq\x01(X\x01\x00\x00\x00aq\x02]q\x03(K\x01J\xfe\xff\xff\xffJp\x11\x01\x00L1099511627776L\x0aG?\xf8\x00\x00\x00\x00\x00\x00NI01\x0aeX\x01\x00\x00\x00bq\x04(X\x01\x00\x00\x00xq\x05}q\x06K\x03X\x01\x00\x00\x00yq\x07stq\x08u.",
        b"\x80\x02ccollections\x0aOrderedDict\x0aq\x00)Rq\x01(X\x01\x00\x00\x00aq\x02]q\x03(K\x01J\xfe\xff\xff\xffJp\x11\x01\x00\x8a\x06\x00\x00\x00\x00\x00\x01G?\xf8\x00\x00\x00\x00\x00\x00N\x88eX\x01\x00\x00\x00bq\x04X\x01\x00\x00\x00xq\x05}q\x06K\x03X\x01\x00\x00\x00yq\x07s\x86q\x08u.",
        b"\x80\x04\x95^\x00\x00\x00\x00\x00\x00\x00\x8c\x0bcollections\x94\x8c\x0bOrderedDict\x94\x93\x94)R\x94(\x8c\x01a\x94]\x94(K\x01J\xfe\xff\xff\xffJp\x11\x01\x00\x8a\x06\x00\x00\x00\x00\x00\x01G?\xf8\x00\x00\x00\x00\x00\x00N\x88e\x8c\x01b\x94\x8c\x01x\x94}\x94K\x03\x8c\x01y\x94s\x86\x94u.",
        b"\x80\x05\x95^\x00\x00\x00\x00\x00\x00\x00\x8c\x0bcollections\x94\x8c\x0bOrderedDict\x94\x93\x94)R\x94(\x8c\x01a\x94]\x94(K\x01J\xfe\xff\xff\xffJp\x11\x01\x00\x8a\x06\x00\x00\x00\x00\x00\x01G?\xf8\x00\x00\x00\x00\x00\x00N\x88e\x8c\x01b\x94\x8c\x01x\x94}\x94K\x03\x8c\x01y\x94s\x86\x94u.",
];

#[test]
fn every_protocol_gives_the_same_data() {
    let expected = json!({"a": [1, -2, 70000, 1_i64 << 40, 1.5, null, true], "b": ["x", {"3": "y"}]});
    for sample in SAMPLES {
        assert_eq!(Pickle::read(sample).unwrap().to_json().unwrap(), expected);
    }
}

#[test]
fn every_cut_is_reported_as_one() {
    for sample in SAMPLES {
        for len in 0..sample.len() {
            assert!(matches!(Pickle::read(&sample[..len]), Err(Error::Truncated(_))), "cut at {len}");
        }
    }
}

#[test]
fn a_call_is_kept_as_data() {
    let pickle = Pickle::read(&b"cbuiltins\nprint\n(Vhello\ntR."[..]).unwrap();
    let call = pickle.root().as_object().unwrap();
    assert_eq!(call.class.as_global(), Some(("builtins", "print")));
    assert_eq!(call.arguments.item(0).unwrap().as_str(), Some("hello"));
}

#[test]
fn reading_stops_at_the_end_of_each_pickle() {
    let mut bytes = &b"K\x01.K\x02."[..];
    assert_eq!(Pickle::read(&mut bytes).unwrap().root().as_int(), Some(1));
    assert_eq!(Pickle::read(&mut bytes).unwrap().root().as_int(), Some(2));
}

#[test]
fn lists_that_grow_in_turn_keep_their_own_items() {
    let mut bytes = b"]q\x00]q\x01".to_vec();
    for number in 0..20 {
        bytes.extend([b'h', number % 2, b'K', number, b'a', b'0']);
    }
    bytes.extend(b"\x86.");
    let (even, odd): (Vec<u8>, Vec<u8>) = (0..20).partition(|number| number % 2 == 0);
    assert_eq!(Pickle::read(&bytes[..]).unwrap().to_json().unwrap(), json!([even, odd]));
}

#[test]
fn a_list_that_holds_itself_meets_the_nesting_limit() {
    let pickle = Pickle::read(&b"]q\x00h\x00a."[..]).unwrap();
    assert!(matches!(pickle.to_json(), Err(Error::TooDeep)));
}

#[test]
fn shared_references_cannot_blow_up() {
    let bytes = [&b"N"[..], &b"2\x86".repeat(100), b"."].concat();
    assert!(matches!(Pickle::read(&bytes[..]).unwrap().to_json(), Err(Error::TooRepetitive)));
}

#[test]
fn a_huge_length_is_damage_unless_the_bytes_are_there() {
    let opening = &b"X\xff\xff\xff\xff"[..];
    assert!(matches!(Pickle::read(opening), Err(Error::Truncated(_))));
    // These zeros are never touched, so they take no memory.
    let error = Pickle::read(opening.chain(&vec![0; 1 << 30][..])).unwrap_err();
    assert_eq!(error.to_string(), "the metadata is over the limit of 1 GiB");
}
