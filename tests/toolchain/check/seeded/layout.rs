//! Draws the objects of one link: sound copies of a few groups, of which some are then made odd.

use fastrand::Rng;

/// A way in which one copy departs from the others. Whether that does harm depends on the rest of the
/// set, and only the linkers say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oddity {
    LacksHelper,
    HasExtraSymbol,
    HasUnusedExtraSymbol,
    OtherBinding,
    OtherSignature,
    Plain,
    Ungrouped,
    LocalFunction,
    SharesSignatureInObject,
    SignedBySection,
    CalledBySection,
    NamedInUnloadedSection,
    LinkedFromOutside,
    UnwindEntryBySymbol,
    TwoUnwindEntries,
    BesideEmptyGroup,
    NoWords,
    PartOfWord,
    WrongEntrySize,
    UnknownFlags,
    WrongSymbolTable,
    MissingSignature,
    FlaggedAsMember,
    MemberWithoutFlag,
    AfterItsMembers,
    // These five are not valid ELF, though linkers often put up with them.
    UnlistedMember,
    RelocationsOutside,
    MemberListedTwice,
    MissingMember,
    EmptySignature,
}

use Oddity::*;

/// Those that depend on other copies and on the order.
const OF_RESOLUTION: &[Oddity] = &[
    LacksHelper,
    HasExtraSymbol,
    HasUnusedExtraSymbol,
    OtherBinding,
    OtherSignature,
    Plain,
    Ungrouped,
    LocalFunction,
    SharesSignatureInObject,
    SignedBySection,
    SignedBySection,
    CalledBySection,
    NamedInUnloadedSection,
    LinkedFromOutside,
    UnwindEntryBySymbol,
];

const OF_ONE_FILE: &[Oddity] = &[
    TwoUnwindEntries,
    BesideEmptyGroup,
    NoWords,
    PartOfWord,
    WrongEntrySize,
    UnknownFlags,
    WrongSymbolTable,
    MissingSignature,
    FlaggedAsMember,
    MemberWithoutFlag,
    AfterItsMembers,
    UnlistedMember,
    RelocationsOutside,
    MemberListedTwice,
    MissingMember,
    EmptySignature,
];

#[derive(Debug)]
pub struct GroupCopy {
    /// Group `n` defines `f<n>`, which calls its helper `h<n>`.
    pub group: usize,
    pub is_weak: bool,
    pub oddity: Option<Oddity>,
}

/// An object. Object `n` also has the ungrouped function `unit<n>`, which calls into its groups.
#[derive(Debug)]
pub struct Unit {
    pub copies: Vec<GroupCopy>,
    /// What else that function calls.
    pub calls: Vec<String>,
    pub is_archived: bool,
    /// Whether the program's entry calls it. If not, it is linked only if it is not archived, or if
    /// another unit needs it.
    pub is_called: bool,
}

pub fn draw(rng: &mut Rng) -> Vec<Unit> {
    let are_weak: Vec<_> = (0..rng.usize(1..=3)).map(|_| rng.u8(..3) > 0).collect();
    let has_archives = rng.bool();
    let unit = |rng: &mut Rng| {
        let copy = |(group, &is_weak)| GroupCopy { group, is_weak, oddity: None };
        let mut copies: Vec<_> = are_weak.iter().enumerate().map(copy).collect();
        rng.shuffle(&mut copies);
        copies.truncate(rng.usize(1..=copies.len()));
        let is_archived = has_archives && rng.u8(..3) > 0;
        Unit { copies, calls: Vec::new(), is_archived, is_called: !is_archived || rng.bool() }
    };
    let mut units: Vec<_> = (0..rng.usize(2..=5)).map(|_| unit(rng)).collect();

    let mut oddity = HasExtraSymbol;
    for round in 0..rng.choice([0, 1, 1, 1, 2, 2, 3, 4]).unwrap() {
        // Two copies that are odd in the same way can cancel out, or collide.
        if round == 0 || rng.bool() {
            let kinds = if rng.u8(..4) > 0 { OF_RESOLUTION } else { OF_ONE_FILE };
            oddity = *rng.choice(kinds).unwrap();
        }
        let unit = rng.choice(units.iter_mut()).unwrap();
        rng.choice(unit.copies.iter_mut()).unwrap().oddity = Some(oddity);
    }

    // Two strong definitions outside groups would clash for a reason other than groups.
    let copies = units.iter_mut().flat_map(|unit| &mut unit.copies);
    copies.filter(|copy| copy.oddity == Some(Ungrouped)).skip(1).for_each(|it| it.is_weak = true);

    // Calls to other units bring archive members in. They lead only forwards or within one archive,
    // as GNU ld demands, so that no link fails for a reason other than its groups.
    for caller in 0..units.len() {
        let is_same_archive = |other: usize| units[other..=caller].iter().all(|it| it.is_archived);
        let callee = rng.usize(..units.len());
        if callee != caller && (callee > caller || is_same_archive(callee)) {
            let copy = rng.choice(&units[callee].copies).unwrap();
            let is_offered = !matches!(copy.oddity, Some(LacksHelper | LocalFunction));
            let name = match rng.bool() && is_offered {
                true => format!("h{}", copy.group),
                false => format!("leaf{callee}"),
            };
            units[caller].calls.push(name);
        }
    }
    units
}
