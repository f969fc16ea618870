//! A cache string: `kind:sets:line:ways,replace:write:alloc:walloc:index,mshr:entries:merge,queue:fifo,port`.

use super::options::Given;
use crate::Result;

pub(super) struct Cache {
    pub is_sectored: bool,
    pub sets: u32,
    pub line: u32,
    pub ways: u32,
    pub replacement: &'static str,
    pub write: char,
    pub allocates_on_miss: bool,
    pub write_miss: char,
    pub index: char,
    pub mshr_entries: u32,
    pub mshr_merges: u32,
    pub port_bytes: u32,
}

impl Cache {
    /// `None` is no cache.
    pub(super) fn of(option: Given) -> Result<Option<Self>> {
        if option.value.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        let cache = Self::parse(option.value);
        cache.map(Some).ok_or_else(|| option.wrong("`none`, or a cache such as S:4:128:64,L:T:m:L:L,A:512:8,16:0,32"))
    }

    fn parse(text: &str) -> Option<Self> {
        let groups: Vec<Vec<&str>> = text.split(',').map(|group| group.split(':').collect()).collect();
        let [shape, policy, mshr, rest @ ..] = &groups[..] else { return None };
        let number = |text: &str| text.parse::<u32>().ok().filter(|number| (1..=1 << 20).contains(number));
        let letter = |text: &str, choices: &str| text.parse::<char>().ok().filter(|&letter| choices.contains(letter));
        // Version 3 has no kind, and sometimes no index.
        let (kind, [sets, line, ways]) = match shape[..] {
            [kind, sets, line, ways] => (letter(kind, "NS")?, [sets, line, ways]),
            _ => ('N', shape[..].try_into().ok()?),
        };
        let (&[replace, write, allocate, write_miss, ref index @ ..], &[_, entries, merges]) = (&policy[..], &mshr[..])
        else {
            return None;
        };
        let line = number(line)?;
        Some(Self {
            is_sectored: kind == 'S',
            sets: number(sets)?,
            line,
            ways: number(ways)?,
            replacement: if letter(replace, "LF")? == 'L' { "lru" } else { "fifo" },
            write: letter(write, "RBTEL")?,
            allocates_on_miss: letter(allocate, "mfs")? == 'm',
            write_miss: letter(write_miss, "NWFL")?,
            index: letter(index.first().unwrap_or(&"L"), "LXPHC")?,
            mshr_entries: number(entries)?,
            mshr_merges: number(merges)?,
            port_bytes: rest.get(1).and_then(|port| number(port[0])).unwrap_or(line),
        })
    }

    pub(super) fn bytes(&self) -> u64 {
        u64::from(self.sets) * u64::from(self.line) * u64::from(self.ways)
    }

    /// What a miss fetches.
    pub(super) fn fill(&self) -> u64 {
        if self.is_sectored { 32 } else { self.line.into() }
    }
}
