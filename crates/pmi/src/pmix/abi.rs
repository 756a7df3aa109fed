//! The structures and numbers that the PMIx standard's ABI fixes, and conversions between them and
//! safe values.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::{CStr, c_char, c_int, c_void};

use slalom_model::Bytes;
use slalom_protocol::Member;

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const PROCESS_ABORTED: Status = -7;
pub const TIMED_OUT: Status = -24;
pub const UNREACHABLE: Status = -25;
pub const BAD_PARAMETER: Status = -27;
pub const OUT_OF_RESOURCE: Status = -29;
pub const NOT_FOUND: Status = -46;
pub const NOT_SUPPORTED: Status = -47;
pub const DUPLICATE_KEY: Status = -53;
/// Success, with no callback to follow.
pub const DONE_ALREADY: Status = -157;
pub const ENDED_WITHOUT_FINALIZING: Status = -200;

pub const ALL_RANKS: u32 = u32::MAX - 1;
/// From here up, a rank stands for some set of them.
pub const SPECIAL_RANKS: u32 = u32::MAX - 50;
pub const RANGE_NODE: u8 = 2;
pub const RANGE_PROCESS: u8 = 7;

// The types of a `Value`.
const UNDEFINED: u16 = 0;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const SIZE: u16 = 4;
const INT: u16 = 6;
const INT32: u16 = 9;
const UINT: u16 = 11;
const UINT8: u16 = 12;
const UINT16: u16 = 13;
const UINT32: u16 = 14;
pub const VALUE: u16 = 21;
const PROC: u16 = 22;
const INFO: u16 = 24;
const PERSISTENCE: u16 = 30;
const DATA_ARRAY: u16 = 39;
const RANK: u16 = 40;

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Proc {
    pub namespace: [u8; 256],
    pub rank: u32,
}

/// `pmix_value_t`: a type, and a union of at most three words that is valid for that type.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Value {
    kind: u16,
    data: [usize; 3],
}

/// `pmix_info_t`.
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    pub value: Value,
}

/// `pmix_pdata_t`.
#[repr(C)]
pub struct Published {
    pub publisher: Proc,
    pub key: [u8; 512],
    pub value: Value,
}

/// `pmix_data_array_t`.
#[repr(C)]
struct DataArray {
    kind: u16,
    count: usize,
    items: *const c_void,
}

/// `pmix_data_buffer_t`.
#[repr(C)]
pub struct DataBuffer {
    pub base: *mut u8,
    pub pack_at: *mut u8,
    pub unpack_at: *mut u8,
    pub allocated_bytes: usize,
    pub used_bytes: usize,
}

/// A value for libpmix in safe form. An [`Arena`] turns it into a [`Value`].
pub enum Datum {
    Flag(bool),
    Text(Bytes),
    U16(u16),
    U32(u32),
    Int(i32),
    Rank(u32),
    Member(Member),
    List(Vec<(&'static str, Datum)>),
}

/// Keeps alive what [`Value`]s point to.
#[derive(Default)]
pub struct Arena(Vec<Box<dyn Any>>);

/// The text in a field of fixed size, cut so that it ends in NUL.
pub fn padded<const LENGTH: usize>(text: &[u8]) -> [u8; LENGTH] {
    let mut field = [0; LENGTH];
    let length = text.len().min(LENGTH - 1);
    field[..length].copy_from_slice(&text[..length]);
    field
}

fn unpadded(field: &[u8]) -> &[u8] {
    field.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// # Safety
/// `items` is null, or points to `count` values that outlive `'a`.
pub unsafe fn slice<'a, T>(items: *const T, count: usize) -> &'a [T] {
    if items.is_null() {
        return &[];
    }
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(items, count) }
}

/// # Safety
/// `text` is null, or ends in NUL.
pub unsafe fn text(text: *const c_char) -> Bytes {
    if text.is_null() {
        return Bytes::default();
    }
    // SAFETY: as the caller promises.
    Bytes(unsafe { CStr::from_ptr(text) }.to_bytes().to_vec())
}

/// # Safety
/// `list` is null, or a list of strings that ends in a null pointer.
pub unsafe fn texts(list: *const *const c_char) -> Vec<Bytes> {
    // SAFETY: as the caller promises, and nothing past the null pointer is read.
    let entry = |index| unsafe { list.add(index).read().as_ref().map(|first| text(first)) };
    if list.is_null() {
        Vec::new()
    } else {
        (0..).map_while(entry).collect()
    }
}

impl Proc {
    pub fn new(member: &Member) -> Self {
        Self {
            namespace: padded(member.world.as_bytes()),
            rank: member.rank,
        }
    }

    pub fn member(&self) -> Member {
        Member {
            world: String::from_utf8_lossy(unpadded(&self.namespace)).into_owned(),
            rank: self.rank,
        }
    }
}

impl Value {
    fn of(kind: u16, bytes: &[u8]) -> Self {
        let mut word = [0; size_of::<usize>()];
        word[..bytes.len()].copy_from_slice(bytes);
        Self {
            kind,
            data: [usize::from_ne_bytes(word), 0, 0],
        }
    }

    pub fn as_text(&self) -> Option<Bytes> {
        if self.kind != STRING {
            return None;
        }
        // SAFETY: a value of this type holds a string or null, whether libpmix made it or an
        // `Arena` that still lives.
        Some(unsafe { text(std::ptr::with_exposed_provenance(self.data[0])) })
    }

    /// A value of no type is a flag that is set.
    pub fn as_number(&self) -> Option<i64> {
        let bytes = self.data[0].to_ne_bytes();
        let four = [bytes[0], bytes[1], bytes[2], bytes[3]];
        match self.kind {
            UNDEFINED => Some(1),
            BOOL | UINT8 | PERSISTENCE => Some(bytes[0].into()),
            UINT16 => Some(u16::from_ne_bytes([bytes[0], bytes[1]]).into()),
            INT | INT32 => Some(i32::from_ne_bytes(four).into()),
            UINT | UINT32 => Some(u32::from_ne_bytes(four).into()),
            SIZE => self.data[0].try_into().ok(),
            _ => None,
        }
    }

    pub fn is_flag(&self) -> bool {
        matches!(self.kind, UNDEFINED | BOOL)
    }
}

impl Info {
    pub fn new(key: &[u8], value: Value) -> Self {
        Self {
            key: padded(key),
            flags: 0,
            value,
        }
    }

    pub fn key(&self) -> &[u8] {
        unpadded(&self.key)
    }
}

pub fn find<'a>(infos: &'a [Info], key: &str) -> Option<&'a Value> {
    infos
        .iter()
        .find(|info| info.key() == key.as_bytes())
        .map(|info| &info.value)
}

impl Arena {
    fn keep<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let first = items.as_ptr();
        self.0.push(Box::new(items));
        first
    }

    pub fn value(&mut self, datum: Datum) -> Value {
        let (kind, address) = match datum {
            Datum::Flag(flag) => return Value::of(BOOL, &[flag.into()]),
            Datum::U16(number) => return Value::of(UINT16, &number.to_ne_bytes()),
            Datum::U32(number) => return Value::of(UINT32, &number.to_ne_bytes()),
            Datum::Int(number) => return Value::of(INT, &number.to_ne_bytes()),
            Datum::Rank(rank) => return Value::of(RANK, &rank.to_ne_bytes()),
            Datum::Text(text) => (
                STRING,
                self.keep([&text[..], &[0]].concat()).expose_provenance(),
            ),
            Datum::Member(member) => (
                PROC,
                self.keep(vec![Proc::new(&member)]).expose_provenance(),
            ),
            Datum::List(list) => {
                let infos = self.infos(list);
                let array = DataArray {
                    kind: INFO,
                    count: infos.len(),
                    items: self.keep(infos).cast(),
                };
                (DATA_ARRAY, self.keep(vec![array]).expose_provenance())
            }
        };
        Value {
            kind,
            data: [address, 0, 0],
        }
    }

    pub fn infos(&mut self, list: Vec<(&'static str, Datum)>) -> Vec<Info> {
        list.into_iter()
            .map(|(key, datum)| Info::new(key.as_bytes(), self.value(datum)))
            .collect()
    }

    /// Keeps something of libpmix's that is freed by being dropped.
    pub fn adopt(&mut self, owner: impl Any) {
        self.0.push(Box::new(owner));
    }
}
