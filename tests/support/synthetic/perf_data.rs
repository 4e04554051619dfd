//! Writes `perf.data` files, for what the test machines cannot record or cannot record on demand.

#![allow(dead_code, reason = "the fuzzer's seeds use only a part")]

/// A file whose samples have an address, a process and a time.
#[derive(Clone, Default)]
pub struct PerfData {
    /// The bits of `branch_sample_type`, or 0 for samples without branch stacks.
    pub branch_kinds: u64,
    /// Whether samples have a counter's value and a call chain before their branch stack.
    pub has_extras: bool,
    /// The number of the kernel's software event. 0 is the timer.
    pub event: u64,
    /// The clock of the time stamps, unless it is perf's own.
    pub clock: Option<u64>,
    pub build_ids: Vec<(String, [u8; 20])>,
    pub records: Vec<u8>,
}

pub const ANY_BRANCH: u64 = 1 << 3;
pub const CALL_STACK: u64 = 1 << 11;
/// Says that each stack has the hardware's index, and nothing about its branches.
pub const INDEXED: u64 = 1 << 17;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn record(kind: u64, misc: u64, body: &[u8]) -> Vec<u8> {
    [&words(&[kind | misc << 32 | (8 + body.len() as u64) << 48]), body].concat()
}

/// A process's ID, and the same as its thread's.
fn ids(pid: u64) -> u64 {
    pid & 0xffff_ffff | pid << 32
}

impl PerfData {
    const USER: u64 = 2;

    pub fn with_branches(branch_kinds: u64) -> Self {
        Self { branch_kinds, ..Self::default() }
    }

    fn report(
        &mut self,
        kind: u64,
        misc: u64,
        [pid, time]: [u64; 2],
        body: &[Vec<u8>],
    ) -> &mut Self {
        self.records.extend(record(
            kind,
            misc,
            &[body.concat(), words(&[ids(pid), time])].concat(),
        ));
        self
    }

    /// `who` is a process and a time. `place` is an address, a length and an offset in the file.
    pub fn map(&mut self, who: [u64; 2], place: [u64; 3], path: &str) -> &mut Self {
        const READ_AND_EXECUTE: u64 = 5;
        let rest = words(&[0, 1, 0, READ_AND_EXECUTE]);
        self.report(
            10,
            Self::USER,
            who,
            &[words(&[ids(who[0])]), words(&place), rest, padded(path)],
        )
    }

    pub fn fork(&mut self, who: [u64; 2], parent: u64) -> &mut Self {
        let both = who[0] | parent << 32;
        self.report(7, 0, who, &[words(&[both, both, who[1]])])
    }

    pub fn exec(&mut self, who: [u64; 2]) -> &mut Self {
        self.report(3, 1 << 13, who, &[words(&[ids(who[0])]), padded("other")])
    }

    /// Any other record, by its type and the words of its body.
    pub fn notice(&mut self, who: [u64; 2], kind: u64, body: &[u64]) -> &mut Self {
        self.report(kind, 0, who, &[words(body)])
    }

    /// `stack` has the latest branch first.
    pub fn sample(
        &mut self,
        [pid, time]: [u64; 2],
        address: u64,
        stack: &[(u64, u64)],
    ) -> &mut Self {
        let mut body = vec![address, ids(pid), time];
        if self.has_extras {
            body.extend([77, 0, 2, address, address]);
        }
        if self.branch_kinds != 0 {
            body.push(stack.len() as u64);
            body.extend((self.branch_kinds & INDEXED != 0).then_some(u64::MAX));
            body.extend(stack.iter().flat_map(|&(from, to)| [from, to, 2]));
        }
        self.records.extend(record(9, Self::USER, &words(&body)));
        self
    }

    fn attribute(&self) -> Vec<u8> {
        const IP_TID_TIME: u64 = 0x7;
        const READ_AND_CALLCHAIN: u64 = 0x30;
        const BRANCH_STACK: u64 = 0x800;
        const LOST: u64 = 1 << 4;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let extras = if self.has_extras { READ_AND_CALLCHAIN } else { 0 };
        let fields = IP_TID_TIME | extras | if self.branch_kinds != 0 { BRANCH_STACK } else { 0 };
        const SOFTWARE: u64 = 1;
        const HAS_CLOCK: u64 = 1 << 25;
        let flags = SAMPLE_ID_ALL | self.clock.map_or(0, |_| HAS_CLOCK);
        let mut attribute =
            vec![SOFTWARE | 128 << 32, self.event, 1000, fields, LOST, flags, 0, 0, 0];
        attribute.extend([self.branch_kinds, 0, self.clock.unwrap_or(0) << 32]);
        attribute.resize(16, 0);
        words(&attribute)
    }

    pub fn as_file(&self) -> Vec<u8> {
        const HAS_LENGTH: u64 = 1 << 15;
        let entry = |(path, id): &(String, [u8; 20])| {
            let body = [&[0xff; 4], &id[..], &[20, 0, 0, 0], &padded(path)].concat();
            record(0, HAS_LENGTH | Self::USER, &body)
        };
        let build_ids = Vec::from_iter(self.build_ids.iter().flat_map(entry));
        let (start, size) = (104 + 144, self.records.len() as u64);
        [
            b"PERFILE2".to_vec(),
            words(&[104, 144, 104, 144, start, size, 0, 0, 1 << 2, 0, 0, 0]),
            self.attribute(),
            words(&[0, 0]),
            self.records.clone(),
            words(&[start + size + 16, build_ids.len() as u64]),
            build_ids,
        ]
        .concat()
    }

    /// As `perf record -o -` writes it.
    pub fn as_pipe(&self) -> Vec<u8> {
        let attribute = record(64, 0, &self.attribute());
        [b"PERFILE2".to_vec(), words(&[16]), attribute, self.records.clone()].concat()
    }
}

/// Runs of the demo program with each kind of sample, in each form of the file.
pub fn seeds() -> Vec<Vec<u8>> {
    let runs = [(0, false), (ANY_BRANCH, false), (ANY_BRANCH, true)].map(|(kinds, has_extras)| {
        let mut run = PerfData { has_extras, ..PerfData::with_branches(kinds) };
        let stack = [(0x705f, 0x7019), (0x7014, 0x7040), (0x702e, 0x7010)];
        run.build_ids.push(("/lib/libc.so.6".into(), [1; 20]));
        run.map([7, 1], [0x7000, 0x1000, 0x1000], "/absent/demo").fork([8, 2], 7);
        run.sample([7, 3], 0x7019, &stack).sample([8, 4], 0x7041, &stack).exec([8, 5]);
        [run.as_file(), run.as_pipe()]
    });
    runs.concat()
}
